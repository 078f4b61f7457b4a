"""Strict JSON, and saved documents that carry their kind and a format version."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from budgetdoe.disk import FilePath, read_text, write_bytes
from budgetdoe.errors import InputError

VERSION = 1


def plain(value: Any) -> Any:
    """`value` in JSON's own types: a table as a list of rows, and null for what is missing or infinite."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, (int, str)):
        return value
    if hasattr(value, "columns"):
        names = list(map(str, value.columns))
        columns = [plain(cells.astype(object).where(cells.notna(), None)) for _, cells in value.items()]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    listed = value.tolist() if hasattr(value, "tolist") else value
    return str(value) if type(listed) is type(value) else plain(listed)


def json_text(value: Any) -> str:
    """JSON that any parser accepts, from plain values, arrays and tables. Floats read back exactly.

    Args:
        value: What to write.

    Returns:
        The text.

    Examples:
        >>> print(bd.files.json_text({"loss": [2.5, float("nan")]}))
        {
          "loss": [
            2.5,
            null
          ]
        }
    """
    return json.dumps(plain(value), indent=2, allow_nan=False)


def check_version(version: object, path: FilePath, newest: int = VERSION) -> None:
    if type(version) is not int or not 1 <= version <= newest:
        found = "states no format version" if version is None else f"has format version {version!r:.20}"
        remedy = f"Set version = {newest}" if type(version) is not int or version < 1 else "Upgrade budgetdoe"
        raise InputError(f"{path} {found}, and this release reads up to version {newest}. {remedy}.")


def write_json(
    data: Mapping[str, Any], path: FilePath, *, kind: str, inputs: Iterable[FilePath] = (), overwrite: bool = False
) -> None:
    """Save `data` to `path` as a document of this `kind`, such as "fit".

    Args:
        data: Plain values, arrays and tables, by name.
        path: The file.
        kind: What it holds.
        inputs: Files that must never be replaced.
        overwrite: Whether to replace a file that is not budgetdoe's own untouched output.

    Examples:
        >>> bd.files.write_json({"alpha": 0.34}, "notes.json", kind="notes")
        >>> bd.files.read_json("notes.json", kind="notes")
        {'alpha': 0.34}
    """
    document = {"format": f"budgetdoe {kind}", "version": VERSION, **data}
    write_bytes(f"{json_text(document)}\n".encode(), path, inputs=inputs, overwrite=overwrite)


def read_json(path: FilePath, *, kind: str) -> dict[str, Any]:
    """The data that `write_json` saved under this kind.

    Args:
        path: The file.
        kind: What it must hold, such as "fit".

    Returns:
        The data, as a dictionary.

    Examples:
        >>> bd.files.write_json({"alpha": 0.34}, "notes.json", kind="notes")
        >>> bd.files.read_json("notes.json", kind="notes")
        {'alpha': 0.34}
    """
    try:
        document = json.loads(read_text(path))
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Save the {kind} again.") from None
    if not isinstance(document, dict) or document.pop("format", None) != f"budgetdoe {kind}":
        raise InputError(f"{path} is not a saved {kind}. Give a file that budgetdoe saved as one.")
    check_version(document.pop("version", None), path)
    return document
