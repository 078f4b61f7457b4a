"""Bytes to and from the disk: reads within a size limit, and writes that are whole or not at all."""

from __future__ import annotations

import os
import shutil
import unicodedata
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

from budgetdoe.errors import InputError

FilePath = str | os.PathLike[str]

MAX_BYTES = 1_000_000_000


def read_bytes(path: FilePath, limit: int = MAX_BYTES) -> bytes:
    try:
        if (size := os.path.getsize(path)) <= limit:
            return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}. Check the path.") from None
    raise InputError(f"{path} has {size:,} bytes, and the limit is {limit:,}. Keep only the part you need.")


def read_text(path: FilePath, limit: int = MAX_BYTES) -> str:
    try:
        return unicodedata.normalize("NFC", read_bytes(path, limit).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (see byte {error.start}). Save it again as UTF-8.") from None


def check_destination(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse a path that cannot take a file, or that is one of `inputs` under any name."""
    if not os.path.isdir(folder := Path(path).parent):
        raise InputError(f"cannot write {path}: there is no folder {folder}. Create it first.")
    if os.path.exists(path := Path(path)):
        if not path.is_file():
            raise InputError(f"cannot write {path}: it is a folder or a device. Give the name of a file.")
        if any(os.path.exists(source) and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input, and inputs are never replaced. Choose another name for the output.")


def write_bytes(content: bytes, path: FilePath, inputs: Iterable[FilePath], at_risk: Callable[[], str | None]) -> None:
    """Write in one step. `at_risk` says what would be lost by replacing an existing file, if anything."""
    check_destination(path, inputs)
    target = Path(os.path.realpath(path))  # write through a link, not over it
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if target.exists() and target.stat().st_size:
            if target.stat().st_size == len(content) and target.read_bytes() == content:
                return
            try:
                loss = at_risk() if os.access(target, os.W_OK) else "is read-only"
            except InputError:
                loss = "holds something else"
            if loss:
                raise InputError(f"{path} {loss}, so it was not replaced. Choose another name, or delete it first.")
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        if os.path.exists(draft):
            draft.unlink()
