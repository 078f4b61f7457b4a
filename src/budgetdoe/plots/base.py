"""What every figure shares: its look, and how it is saved."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from budgetdoe.disk import FilePath, write_bytes
from budgetdoe.inputs import unknown

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# For each format, the metadata that makes the same figure the same bytes.
UNDATED: dict[str, dict[str, None]] = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
# Matplotlib's own font lacks Chinese, Japanese and Korean. These have them, and come with Linux, macOS or Windows.
FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("PingFang SC", "Hiragino Sans", "Hiragino Sans GB", "Apple SD Gothic Neo", "Arial Unicode MS"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)
FIRST_CJK = "\u2e80"  # the first character of those scripts
MAX_LABELLED = 60  # rows or columns of a heat map whose names can be read
SHORT_NAME = 5  # characters that fit across a cell
MAX_WRITTEN = (40, 16)  # its rows and columns, up to which a value fits in each cell


def panels(columns: int = 1, rows: int = 1, size: tuple[float, float] = (5.2, 3.9)) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row. `size` is that of one panel, in inches."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in axes:
        panel.set_prop_cycle(color=COLOURS)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="0.92")
        panel.set_axisbelow(True)
    return figure, axes


def heat_map(shades: pd.DataFrame, texts: pd.DataFrame, meaning: str) -> Figure:
    """A cell for each of `shades`, from white at 0 to blue at 1, which holds its text if there is room."""
    rows, columns = shades.shape
    is_written = rows <= MAX_WRITTEN[0] and columns <= MAX_WRITTEN[1]
    width = 3 + (0.5 if is_written else 0.15) * min(columns, MAX_LABELLED)
    figure, (panel,) = panels(size=(max(width, 5.2), 1.8 + 0.17 * min(rows, MAX_LABELLED)))
    panel.grid(visible=False)
    image = panel.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    figure.colorbar(image, label=meaning)
    if rows <= MAX_LABELLED:
        panel.set_yticks(range(rows), list(map(label, shades.index)), fontsize="small")
    if columns <= MAX_LABELLED:
        names = list(map(label, shades.columns))
        are_short = is_written and max(map(len, names)) <= SHORT_NAME
        panel.set_xticks(range(columns), names, fontsize="small", rotation=0 if are_short else 90)
    for row, column in itertools.product(range(rows), range(columns)) if is_written else ():
        colour = "white" if shades.iat[row, column] > 0.6 else "black"
        panel.text(column, row, label(texts.iat[row, column]), ha="center", va="center", size="x-small", color=colour)
    return figure


def label(text: object) -> str:
    """Users' text, to be drawn as it is: Matplotlib reads $...$ as mathematics and hides labels that start with _."""
    shown = str(text).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def save(figure: Figure, path: FilePath, *, inputs: Iterable[FilePath] = (), overwrite: bool = False) -> None:
    """Save `figure` to `path` as PNG, SVG or PDF, whole or not at all.

    Args:
        figure: A Matplotlib figure.
        path: The file, whose extension names the format.
        inputs: Files that must never be replaced.
        overwrite: Whether to replace a file that is not budgetdoe's own untouched output.

    Examples:
        >>> from pathlib import Path
        >>> design = bd.evaluate(bd.Problem(bd.grid(x=[-1, 1]), "x"), [2, 2])
        >>> bd.plots.save(bd.plots.designs.design(design), "design.pdf")
        >>> Path("design.pdf").exists()
        True
    """
    suffix = Path(path).suffix.lower()
    if suffix not in UNDATED:
        raise unknown(f"figure format for {path}:", suffix, UNDATED)
    write_bytes(encoded(figure, suffix), path, inputs=inputs, overwrite=overwrite)


def encoded(figure: Figure, suffix: str) -> bytes:
    """`figure` in the format of this file extension."""
    import matplotlib

    _add_fallback_fonts(figure)
    content = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "budgetdoe"}):
        figure.savefig(content, format=suffix[1:], dpi=150, metadata=UNDATED[suffix])
    return content.getvalue()


def _add_fallback_fonts(figure: Figure) -> None:
    """Only those that are installed, since Matplotlib warns of each one that it cannot find."""
    from matplotlib.font_manager import get_font_names
    from matplotlib.text import Text

    names = set(get_font_names())
    installed = [name for name in FALLBACK_FONTS if name in names]
    for text in figure.findobj(Text):
        if max(text.get_text(), default="") >= FIRST_CJK:
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *installed])))
