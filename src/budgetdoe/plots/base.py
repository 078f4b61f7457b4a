"""What every figure shares: its look, and how it is saved."""

from __future__ import annotations

import io
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from budgetdoe.disk import FilePath, write_bytes
from budgetdoe.inputs import unknown

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# For each format, the metadata that makes the same figure the same bytes.
UNDATED: dict[str, dict[str, None]] = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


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


def label(text: object) -> str:
    """Users' text, to be drawn as it is: Matplotlib reads $...$ as mathematics and hides labels that start with _."""
    shown = str(text).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def save(figure: Figure, path: FilePath, *, inputs: Iterable[FilePath] = (), overwrite: bool = False) -> None:
    """Save `figure` to `path` as PNG, SVG or PDF, whole or not at all.

    An existing file is replaced only if it is our own untouched output, or with `overwrite`; never one of `inputs`.
    """
    import matplotlib

    suffix = Path(path).suffix.lower()
    if suffix not in UNDATED:
        raise unknown(f"figure format for {path}:", suffix, UNDATED)
    content = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "budgetdoe"}):
        figure.savefig(content, format=suffix[1:], dpi=150, metadata=UNDATED[suffix])
    write_bytes(content.getvalue(), path, inputs=inputs, overwrite=overwrite)
