import csv
import json
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from budgetdoe import InputError
from budgetdoe.files import json_text, read_json, read_table, write_json, write_table

PLAN = pd.DataFrame({"params": [1.5e9, 2e9], "x": [-1, 1], "loss": np.nan})
TEXTS = ["=1+1", "+a", "-b", "@SUM(A1)", "'=quoted", "it's", 'é, "ü"\nnext']


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx"])
def test_tables_read_back_unchanged(tmp_path, suffix):
    table = pd.DataFrame({"=name": TEXTS, "x": np.arange(-3, 4), "flops": 1.25e21, "y": -0.125, "on": True})
    table["loss"] = np.nan
    write_table(table, tmp_path / f"a{suffix}")
    assert_frame_equal(read_table(tmp_path / f"a{suffix}"), table, check_exact=True)


def test_formulas_stay_text_in_a_spreadsheet(tmp_path):
    table = pd.DataFrame({"=name": TEXTS})
    write_table(table, tmp_path / "a.csv")
    write_table(table, tmp_path / "a.xlsx")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell[0] in "=+-@" for (cell,) in csv.reader(file))
    assert {cell.data_type for (cell,) in openpyxl.load_workbook(tmp_path / "a.xlsx").active} == {"s"}


def test_an_untouched_plan_is_replaced(tmp_path):
    write_table(PLAN, tmp_path / "plan.csv")
    write_table(PLAN[:1], tmp_path / "plan.csv")
    assert len(read_table(tmp_path / "plan.csv")) == 1


@pytest.mark.parametrize("old", ["params,x,loss\n1,1,3.2\n2,1,\n", "params,x,yield\n1,1,88\n", "Dear diary"])
def test_results_are_never_replaced(tmp_path, old):
    (path := tmp_path / "plan.csv").write_text(old)
    for table in (PLAN, PLAN.assign(loss=1.0)):
        with pytest.raises(InputError, match="was not replaced"):
            write_table(table, path)
    with pytest.raises(InputError, match="was not replaced"):
        write_json({}, path, kind="fit")
    assert path.read_text() == old


def test_an_input_is_never_replaced_under_any_name(tmp_path):
    write_table(PLAN, tmp_path / "in.csv")
    os.link(tmp_path / "in.csv", tmp_path / "other.csv")
    with pytest.raises(InputError, match="is an input"):
        write_table(PLAN[:1], tmp_path / "other.csv", inputs=[tmp_path / "in.csv"])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_table(PLAN, tmp_path / "plan.csv")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        write_table(PLAN[:1], tmp_path / "plan.csv")
    assert [len(read_table(path)) for path in tmp_path.iterdir()] == [2]


def test_bad_destinations_are_named(tmp_path):
    for name, cause in {"no/plan.csv": "no folder", "plan.cvs": "Did you mean '.csv'"}.items():
        with pytest.raises(InputError, match=cause):
            write_table(PLAN, tmp_path / name)


def test_json_is_strict():
    data = {"a": np.array([np.nan, np.inf, 0.1]), "n": np.int64(3), "runs": PLAN[:1]}
    expected = {"a": [None, None, 0.1], "n": 3, "runs": [{"params": 1.5e9, "x": -1, "loss": None}]}
    assert json.loads(json_text(data), parse_constant=pytest.fail) == expected


def test_documents_carry_their_kind_and_version(tmp_path):
    path = tmp_path / "fit.json"
    write_json({"mean": [1.0]}, path, kind="fit")
    write_json({"mean": np.array([1 / 3])}, path, kind="fit")
    assert read_json(path, kind="fit") == {"mean": [1 / 3]}
    with pytest.raises(InputError, match="not a saved plan"):
        read_json(path, kind="plan")
    path.write_text(path.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(InputError, match=r"version 2.*Upgrade"):
        read_json(path, kind="fit")


def test_floats_of_any_size_are_written_exactly_and_whole_ones_plainly(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=500) * 10.0 ** random.integers(-300, 300, 500), "tokens": 2e10})
    table.loc[:2, "x"] = [np.nan, np.inf, -0.5]
    write_table(table, tmp_path / "a.csv")
    assert_frame_equal(read_table(tmp_path / "a.csv"), table, check_exact=True)
    assert (tmp_path / "a.csv").read_text().split()[:4] == [
        "x,tokens",
        *(f"{x},20000000000" for x in ("", "inf", -0.5)),
    ]


def test_whatever_is_missing_is_written_as_a_blank(tmp_path):
    table = pd.DataFrame({"n": pd.array([1, None]), "day": pd.to_datetime(["2024-05-01", None]), "oven": ["gas", None]})
    write_table(table, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[-1] == ",,"


@pytest.mark.parametrize("suffix", [".csv", ".json", ".jsonl", ".parquet", ".xlsx"])
def test_long_seeds_and_infinite_losses_read_back_unchanged(tmp_path, suffix):
    table = pd.DataFrame({"seed": [1234567890123456789, 7, -1], "loss": [np.inf, np.nan, 2.5]})
    table["unsigned"] = np.array([2**64 - 1, 0, 1], dtype=np.uint64)
    table["some"] = pd.array([1234567890123456789, None, 1])
    write_table(table, tmp_path / f"a{suffix}")
    assert_frame_equal(read_table(tmp_path / f"a{suffix}"), table, check_exact=True)


def test_a_filled_table_that_we_wrote_gives_way_only_to_one_as_full(tmp_path):
    write_table(PLAN.assign(loss=3.0), path := tmp_path / "plan.csv")
    write_table(PLAN.assign(loss=2.0), path)
    with pytest.raises(InputError, match="holds values in column 'loss'"):
        write_table(PLAN, path)
    write_table(PLAN, path, overwrite=True)
    assert read_table(path)["loss"].isna().all()


def test_a_document_that_was_edited_is_kept(tmp_path):
    write_json({"notes": []}, path := tmp_path / "fit.json", kind="fit")
    path.write_text(path.read_text().replace("[]", '["for the paper"]'))
    with pytest.raises(InputError, match="has changed since"):
        write_json({"notes": []}, path, kind="fit")
