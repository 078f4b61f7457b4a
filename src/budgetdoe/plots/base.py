"""What every figure shares: its look, and how it is saved."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from budgetdoe.errors import InputError
from budgetdoe.inputs import unknown

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
FORMATS = (".png", ".svg", ".pdf")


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


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Save as PNG, SVG or PDF, whole or not at all."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise unknown(f"figure format for {path}:", suffix, FORMATS)
    try:
        with tempfile.TemporaryDirectory(prefix=".", dir=Path(path).parent) as folder:
            figure.savefig(draft := Path(folder, f"draft{suffix}"), dpi=150)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another place.") from None
