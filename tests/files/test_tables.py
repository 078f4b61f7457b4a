import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from budgetdoe import InputError
from budgetdoe.files import numbers, read_table

CLEAN = "name,params,loss\na,802800,3.512\nb,12000000,3.25\nc,1300000000,\n"
TABLE = pd.DataFrame({"name": ["a", "b", "c"], "params": [802800, 12e6, 1.3e9], "loss": [3.512, 3.25, np.nan]})

SAME = {
    "clean": CLEAN,
    "byte-order mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": "name;params;loss\na;802.800;3,512\nb;12.000.000;3,25\nc;1.300.000.000;\n",
    "thousands commas": 'name,params,loss\na,"802,800",3.512\nb,"12,000,000",3.25\nc,"1,300,000,000",\n',
    "suffixes and a short row": "name,params,loss\na,802.8K,3.512\nb,1.2E+07,3.25\nc,1.3B\n",
    "spaces": CLEAN.replace(",", " , "),
    "title": "My sweep\n\n" + CLEAN,
    "padded title": "My sweep,,\n,,\n" + CLEAN,
    "title with a comma, above semicolons": "Sweep, May\n" + CLEAN.replace(",", ";").replace(".", ","),
    "export details": "Exported,2024-05-01\nRuns,3\n" + CLEAN,
    "group names": "run,result,\n" + CLEAN,
    "comments": "# sweep of May 3, 2024, by Al, draft\n# size, loss\n" + CLEAN,
    "quoted cells": 'name,params,loss\n"a","802800","3.512"\n\n"b","12000000","3.25"\n"c","1300000000",""\n',
    "quotes after spaces": 'name, params, loss\n "a", "802800", 3.512\nb, "12000000", 3.25\nc, 1300000000,\n',
    "code fence": f"```csv\n{CLEAN}```\n",
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\nb", "\n  \n\nb") + ",,\n",
    "empty columns": "".join(f",{line},\n" for line in CLEAN.split()),
    "repeated header": CLEAN.replace("\nb", "\nname,params,loss\nb"),
    "n/a": CLEAN.replace(",\n", ",N/A\n"),
    "Minitab's star": CLEAN.replace(",\n", ",*\n"),
    "bands": "name,params,loss,loss__MIN,loss__MAX\na,802800,3.512,1,9\nb,12M,3.25,1,9\nc,1.3B,,,\n",
}

REFUSED = {
    "name;params\na;1,300\n": "line 2: '1,300' in column 'params' could mean 1300 or 1.3",
    "dose;cost\n1.000;5\n2.500;7\n": "could mean 1 or 1000",
    "dose;cost\n500;5\n1.255;7\n": "could mean 1.255 or 1255",
    "a,b\n1,2\n\n\n3,4\nTotal,6\n": "line 6: a row of totals",
    'n,loss\n1,"3,512"\n': "could mean 3512 or 3.512",
    "a;b;c\n1,5;2.5;1.300\n": "could mean 1.3 or 1300",
    "params,loss\n1,300,000,3.5\n": "line 2: '000' lies beyond the last named column",
    'gpus,loss\n"0,1",3.512\n': "could mean 3.512 or 3512",
    "a,b\n" + "1,2\n" * 60 + "1,300,000,000,2\n": "line 62",
    "1,2\n3,4\n": "Add a row of column names",
    "a,a\n1,2\n": "two columns named 'a'",
    "a,b\n": "no rows",
    'a,b\n1,5"\n2,"\n3,4\n': "is malformed",
    "": "empty",
    'a,b\n"1,2\n': "malformed",
    CLEAN + "Total,1312802800,6.762\n": "line 5: a row of totals",
}


def read(tmp_path, text, name="runs.csv", **options):
    (tmp_path / name).write_bytes(text.encode())
    return read_table(tmp_path / name, **options)


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_files_as_people_save_them_read_like_a_clean_one(tmp_path, text):
    assert_frame_equal(read(tmp_path, text), TABLE, check_exact=True)


@pytest.mark.parametrize(("text", "cause"), REFUSED.items(), ids=REFUSED.values())
def test_ambiguous_or_broken_files_name_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("table", [TABLE, TABLE.assign(params=["802.8K", "12M", "1.3B"])], ids=["numbers", "text"])
def test_every_format_reads_alike(tmp_path, table):
    table.to_parquet(tmp_path / "runs.parquet")
    table.to_json(tmp_path / "runs.jsonl", orient="records", lines=True)
    table.to_json(tmp_path / "runs.json", orient="records")
    with pd.ExcelWriter(tmp_path / "runs.xlsx") as book:
        pd.DataFrame({"Notes": ["none yet"]}).to_excel(book, sheet_name="notes", index=False)
        table.to_excel(book, sheet_name="runs", index=False, startrow=2, startcol=1)
        book.sheets["runs"]["B1"] = "My sweep"
    for path in tmp_path.iterdir():
        assert_frame_equal(read_table(path), TABLE, check_exact=True)


def test_two_sheets_of_data_are_ambiguous(tmp_path):
    with pd.ExcelWriter(tmp_path / "runs.xlsx") as book:
        TABLE.to_excel(book, sheet_name="old")
        TABLE.to_excel(book, sheet_name="new")
    with pytest.raises(InputError, match="sheets old, new"):
        read_table(tmp_path / "runs.xlsx")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.jsonl", "a.json", "a.xls"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read(tmp_path, CLEAN, name)


def test_missing_files_folders_and_other_encodings_are_refused(tmp_path):
    (tmp_path / "wide.csv").write_text(CLEAN, encoding="utf-16")
    for name, cause in {"absent.csv": "No such file", ".": "cannot read", "wide.csv": "as UTF-8"}.items():
        with pytest.raises(InputError, match=cause):
            read_table(tmp_path / name)


def test_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2 * 10**9)
    with pytest.raises(InputError, match="limit is 1,000,000,000"):
        read_table(tmp_path / "huge.csv")
    monkeypatch.setattr("budgetdoe.inputs.MAX_NUMBERS", 5)
    with pytest.raises(InputError, match="limit of 5"):
        read(tmp_path, CLEAN)


def test_a_stray_cell_in_the_far_corner_of_a_sheet_is_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "runs.xlsx") as book:
        TABLE.to_excel(book, sheet_name="runs")
        book.sheets["runs"]["XFD100000"] = "oops"
    with pytest.raises(InputError, match="100,000 × 16,384 cells"):
        read_table(tmp_path / "runs.xlsx")


def test_labels_stay_text_and_products_do_not_overflow(tmp_path):
    table = read(tmp_path, "id,norm,sign,params,tokens\n007,None,-,7000000000,2000000000000\n010,rms,+,1,1\n")
    assert table.iloc[:, :3].to_numpy().tolist() == [["007", "None", "-"], ["010", "rms", "+"]]
    assert (6 * table.params * table.tokens)[0] == 8.4e22


def test_labels_that_look_alike_are_alike(tmp_path):
    assert read(tmp_path, "run\nmod\u00e8le a\nmode\u0300le\u00a0a\n").run.nunique() == 1


def test_a_table_of_words_keeps_its_first_row(tmp_path):
    assert read(tmp_path, "oven,flour\n\ngas,rye\nwood,oat\n").to_dict("list") == {
        "oven": ["gas", "wood"],
        "flour": ["rye", "oat"],
    }


def test_columns_are_found_by_mapping_or_despite_case(tmp_path):
    table = read(tmp_path, "Run Cost,x,Dose\n1,2,3\n", columns={"x": "dose"}, names=["run_cost"])
    assert table.iloc[0].to_dict() == {"run_cost": 1, "original_x": 2, "x": 3}
    with pytest.raises(InputError, match="Did you mean 'params'"):
        read(tmp_path, CLEAN, columns={"size": "parms"})


def test_numbers_shows_the_cell_that_spoils_a_column(tmp_path):
    with pytest.raises(InputError, match="'#DIV/0!' in row 2"):
        numbers(read(tmp_path, "a;loss\n1;3,5\n2;#DIV/0!\n"), "loss")


@settings(max_examples=100)
@given(st.text('ab01.,;\t"\n -eM\x00', max_size=40))
def test_any_text_gives_a_table_or_our_error(tmp_path_factory, text):
    with contextlib.suppress(InputError):
        assert len(read(tmp_path_factory.getbasetemp(), text)) > 0


@pytest.mark.parametrize(
    ("name", "cells"),
    [("T", "300K 350K"), ("T", "273 300K"), ("length", "5m 10m"), ("D", "5m 9m"), ("salt", "1M 2M"), ("w", "5g 2t")],
)
def test_a_suffix_that_may_be_a_unit_is_never_a_multiplier(tmp_path, name, cells):
    table = read(tmp_path, "\n".join([name, *cells.split()]))
    assert table[name].tolist() == cells.split()
    with pytest.raises(InputError, match="could end in a unit or in a multiplier"):
        numbers(table, name)


@pytest.mark.parametrize(
    ("name", "cell"), [("n_params", "2M"), ("Tokens", "2m"), ("N", "2M"), ("cost", "2M"), ("x", "0.002B")]
)
def test_a_suffix_is_a_multiplier_in_a_count_or_where_no_unit_fits(tmp_path, name, cell):
    assert read(tmp_path, f"{name},mixed\n{cell},5K\n{cell},5M\n").to_numpy().tolist() == [[2e6, 5e3], [2e6, 5e6]]


@pytest.mark.parametrize(
    "text", [*SAME.values(), 'name,params,loss\n"a\nb",1,"1,300"\nc,1,2.5\n'], ids=[*SAME, "mixed"]
)
@pytest.mark.parametrize("sample", [6, 7])
def test_a_long_file_reads_like_a_short_one(tmp_path, monkeypatch, text, sample):
    """In a long one the parser converts plain numbers itself, and meets the odd cells only after its sample."""
    if "```" not in text:
        text += "".join(text.splitlines(keepends=True)[-2:]) * 4
    expected = read(tmp_path, text)
    monkeypatch.setattr("budgetdoe.files.delimited.SAMPLE", sample)
    assert_frame_equal(read(tmp_path, text), expected, check_exact=True)


@pytest.mark.parametrize(
    ("late", "expected"), [("n/a", np.nan), ("12M", 12e6), ("'-5", -5), ("NaN", np.nan), ("inf", np.inf)]
)
def test_an_odd_cell_far_down_a_column_of_plain_numbers_is_read(tmp_path, late, expected):
    table = read(tmp_path, "params,loss\n" + "1,0.1\n" * 600 + f"params,loss\n{late},\n2,3\n" * 2 + f"{late},3\n")
    np.testing.assert_array_equal(table.iloc[[0, -1]], [[1, 0.1], [expected, 3]])


@pytest.mark.parametrize("separator", ";\t|")
@pytest.mark.parametrize("title", ["", "Trial, May\n\n"])
@pytest.mark.parametrize(("rows", "width"), [(2, 2), (2, 5), (300, 3)])
def test_commas_in_every_name_and_cell_part_nothing(tmp_path, separator, title, rows, width):
    names = [f"dose {place}, mg" for place in range(width)]
    lines = [names, *([f"{row},5"] * width for row in range(rows))]
    table = read(tmp_path, title + "".join(separator.join(line) + "\r\n" for line in lines))
    assert table.to_dict("list") == {name: [row + 0.5 for row in range(rows)] for name in names}


def test_commas_in_words_beside_decimal_commas_part_nothing(tmp_path):
    table = read(tmp_path, "site, town;dose, mg;time, h\nA, x;1,5;2,5\nB, y;-2,5;3,5\n")
    assert table.to_dict("list") == {"site, town": ["A, x", "B, y"], "dose, mg": [1.5, -2.5], "time, h": [2.5, 3.5]}


@pytest.mark.parametrize("cell", ["x;y", "0;1", "0|1"])
def test_another_mark_in_a_cell_of_every_row_parts_nothing(tmp_path, cell):
    table = read(tmp_path, f"layers,gpus,seed\n4,{cell},1\n8,{cell},2\n")
    assert table.to_dict("list") == {"layers": [4, 8], "gpus": [cell] * 2, "seed": [1, 2]}


def test_one_row_with_decimal_commas_under_a_title_with_a_comma(tmp_path):
    (tmp_path / "one.csv").write_text("Ergebnisse, Januar\nx;y\n1,5;2,5\n")
    assert read_table(tmp_path / "one.csv").to_dict("list") == {"x": [1.5], "y": [2.5]}
