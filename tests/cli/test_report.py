import base64
import io
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import budgetdoe as bd
from budgetdoe.cli import main

MODELS = Path(__file__).parents[2] / "models"
MARKUP = "<script>{{ 7 * 7 }}</script>"
PROBLEM = f"""
version = 2
candidates.grid = {{x = [-1, 0, 1], oven = ["{MARKUP}", "a & b"]}}
response = "x + oven"
criterion = "D"
constraints = [{{type = "RunCount", n = 4, name = "<b>runs</b>"}}]
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.text = ""
        self.source = Path(path).read_text("utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        for name, value in attributes:
            assert name not in ("src", "href") or value.startswith("data:image/")

    def handle_data(self, data):
        self.text += data

    def last_table(self):
        rows = re.findall(r"<tr>(.*?)</tr>", self.source.rpartition("<table")[2])
        return pd.read_csv(io.StringIO("\n".join("|".join(re.findall(r">([^<]*)</t", row)) for row in rows)), sep="|")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("problem.toml").write_text(PROBLEM)


def test_solve_reports_the_same_sheet_and_keeps_text_as_text():
    assert (
        main(
            [
                "solve",
                "problem.toml",
                "--report",
                "page.html",
                "--sheet",
                "runs.xlsx",
                "--plot",
                "runs.png",
                "--seed",
                "3",
            ]
        )
        == 0
    )
    page = Page("page.html")
    assert not {"script", "b", "link"} & set(page.tags)
    for part in (MARKUP, "a & b", "<b>runs</b>", "Make 4 runs at 4 settings", "Read problem.toml", "as efficient as"):
        assert part in page.text
    assert page.tags.count("img") == 3
    assert page.last_table()["x"].tolist() == pd.read_excel("runs.xlsx")["x"].tolist()
    assert Path("runs.png").read_bytes().startswith(b"\x89PNG")
    sheet = openpyxl.load_workbook("runs.xlsx").active
    assert sheet.freeze_panes == "A2"
    assert sheet.column_dimensions["C"].width > len(MARKUP) > sheet.column_dimensions["B"].width


def test_an_edited_report_is_kept(capsys):
    Path("page.html").write_text("my notes")
    assert main(["solve", "problem.toml", "--report", "page.html"]) == 2
    assert Path("page.html").read_text() == "my notes"
    assert "4 runs" in capsys.readouterr().out


def test_the_next_batch_reports_estimates_and_owns_up_to_rounding():
    inputs = [str(MODELS / "next_batch.toml"), str(MODELS / "next_batch_results.csv")]
    assert (
        main(["next", *inputs, *["--effort", "0.1", "--sheet", "next.csv", "--round-to", "7", "--report", "page.html"]])
        == 0
    )
    assert "The estimates so far" in Page("page.html").text
    assert "settings are rounded" in Page("page.html").text


@pytest.mark.parametrize("counts", [[0.5, 0, 0.5], [5000, 0, 5000], [0, 4, 0]])
def test_fractions_very_many_runs_and_broken_limits_are_reported(counts):
    problem = bd.Problem(np.vander([-1.0, 0, 1], 2), constraints=[bd.RunCount(at_most=3)], prior=np.eye(2))
    bd.reports.save(bd.reports.of_design(bd.evaluate(problem, counts)), "page.html")
    page = Page("page.html")
    assert ("break the limits" in page.text) == (sum(counts) > 3)
    assert len(page.last_table()) == (4 if counts[1] else 2)


def test_a_plans_report_lists_its_runs_exactly():
    assert main(["plan", "--budget", "1e20", "--target", "1e22", "--out", "plan.csv", "--report", "page.html"]) == 0
    page = Page("page.html")
    assert "With 1e+20 FLOPs to spend" in page.text
    assert "Expected error" in page.text
    pd.testing.assert_frame_equal(page.last_table(), pd.read_csv("plan.csv"), check_dtype=False)


def test_a_fits_report_gives_the_printed_answer_and_no_unused_column(capsys):
    runs = pd.read_csv(MODELS / "scaling/simulated_sweep.csv")
    runs.assign(api_key="private", recipe=np.resize([MARKUP, "usual"], len(runs))).to_csv("runs.csv", index=False)
    assert main(["fit", "runs.csv", "--at", "7B,2T", "--optimal", "1e23", "--json", "--report", "page.html"]) == 0
    (forecast,) = json.loads(capsys.readouterr().out)["forecasts"]
    text = Page("page.html").text
    assert "a loss of {loss:.4g}, with a 90% chance of {lower:.4g} to {upper:.4g}".format(**forecast) in text
    assert "Read runs.csv" in text
    assert "private" not in text
    assert main(["fit", "runs.csv", "--by", "recipe", "--at", "7B,2T", "--report", "page.html"]) == 0
    assert MARKUP in Page("page.html").text
    assert "script" not in Page("page.html").tags


@pytest.mark.filterwarnings("error")
def test_any_script_any_cell_and_terms_by_position_are_reported():
    table = bd.grid(温度=[1, 2, 3]).assign(tags=[["a"], ["b"], []])
    problem = bd.Problem(table, "温度", criterion=bd.DOptimal([1]))
    page = bd.reports.of_design(bd.evaluate(problem, [1, 0, 1])).html()
    assert "counting only 温度" in page
    assert ">温度</text>" in base64.b64decode(re.search(r"base64,([^\"]*)", page)[1]).decode()
