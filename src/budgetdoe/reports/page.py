"""What a report holds, whatever it is about, and how it becomes a page."""

from __future__ import annotations

import base64
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from budgetdoe.disk import FilePath, write_bytes
from budgetdoe.inputs import unknown
from budgetdoe.plots.base import encoded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from budgetdoe.columns.reading import Reading

SUFFIXES = (".html", ".htm")
MAX_ROWS = 2000  # of a table: about fifty printed pages
MAX_COLUMNS = 100


class Table(NamedTuple):
    """`rows` under a `title`, with a `note` on how to read them. A blank column leaves room to write in."""

    title: str
    rows: pd.DataFrame
    note: str = ""


@dataclass(frozen=True, eq=False)
class Report:
    """The contents of a report. Every text is shown as it is, never as markup.

    Attributes:
        title: The page's heading.
        question: Sentences that say what was asked.
        answer: Sentences and tables that give the result.
        certainty: Sentences and tables that say how sure it is, and what it assumes.
        figures: Each figure, by its caption.
        tables: The tables to work from, such as a run sheet.
        readings: How each input file was read.

    Examples:
        >>> report = bd.reports.Report("Pilot", ["Is a < b?"], ["Yes."], ["Quite sure."], figures={})
        >>> "Is a &lt; b?" in report.html()
        True
    """

    title: str
    question: Sequence[str | Table]
    answer: Sequence[str | Table]
    certainty: Sequence[str | Table]
    figures: Mapping[str, Figure]
    tables: Sequence[Table] = ()
    readings: Sequence[Reading] = ()

    def html(self) -> str:
        """Lay the report out.

        Returns:
            The whole page, which holds its own figures and runs no script.
        """
        import jinja2

        loader = jinja2.PackageLoader(__package__, ".")
        templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
        templates.filters.update(image=_image, fitting=_fitting, cells=_cells)
        return templates.get_template("page.html").render(report=self)


def save(report: Report, path: FilePath, *, inputs: Iterable[FilePath] = (), overwrite: bool = False) -> None:
    """Write a report to an HTML file, whole or not at all.

    Args:
        report: From `of_design`, `of_plan` or `of_fit`, or one of your own.
        path: The name of a .html file.
        inputs: Files that must never be replaced.
        overwrite: Whether to replace a file that is not budgetdoe's own untouched output.

    Examples:
        >>> from pathlib import Path
        >>> bd.reports.save(bd.reports.Report("Pilot", ["Which oven?"], ["Gas."], [], figures={}), "pilot.html")
        >>> Path("pilot.html").exists()
        True
    """
    if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
        raise unknown(f"report format for {path}:", suffix, SUFFIXES)
    write_bytes(report.html().encode(errors="backslashreplace"), path, inputs=inputs, overwrite=overwrite)


def _image(figure: Figure) -> str:
    """The browser draws the figure's text, since its fonts cover scripts that Matplotlib's do not."""
    import matplotlib

    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return f"data:image/svg+xml;base64,{base64.b64encode(encoded(figure, '.svg')).decode()}"


def _fitting(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.iloc[:MAX_ROWS, :MAX_COLUMNS]


def _cells(rows: pd.DataFrame) -> list[list[str]]:
    return [list(map(_cell, row)) for row in rows.itertuples(index=False)]


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float):  # whole numbers, such as a count of tokens, keep every digit
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.6g}"
    return str(value)
