"""Bytes to and from the disk: reads within a size limit, and writes that are whole and lose nothing."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import stat
import unicodedata
import uuid
from collections.abc import Collection, Iterable
from contextlib import suppress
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


def write_bytes(
    content: bytes,
    path: FilePath,
    *,
    inputs: Iterable[FilePath] = (),
    overwrite: bool = False,
    holds: Collection[str] = (),
    is_callers: bool = False,
) -> None:
    """Write in one step. Unless told to `overwrite`, replace only what we wrote there and nobody has changed since.

    `holds` names the columns that have values. If they are the caller's own data, and not an answer of ours, then only
    a table that holds all of them may replace this one.
    """
    check_destination(path, inputs)
    target = Path(os.path.realpath(path))  # write through a link, not over it
    try:
        size = target.stat().st_size if target.exists() else None
        if size != len(content) or target.read_bytes() != content:
            if size is not None and not (os.access(target, os.W_OK) and target.stat().st_mode & stat.S_IWUSR):
                raise InputError(f"{path} is read-only, so not even --overwrite replaces it. Choose another name.")
            if size and not overwrite and (loss := _at_risk(target, holds)):
                raise InputError(
                    f"{path} {loss}, so it was not replaced. "
                    "Choose another name, or give --overwrite (in Python, overwrite=True)."
                )
            _replace(target, content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another place.") from None
    with suppress(OSError):  # without a receipt, the next write only has to be told to overwrite
        receipt = {"sha256": hashlib.sha256(content).hexdigest(), "holds": list(holds) if is_callers else []}
        _receipt(target).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _receipt(target).write_text(json.dumps(receipt))


def _receipt(target: Path) -> Path:
    """Where the checksum of what we last wrote to `target` is kept."""
    import platformdirs

    return platformdirs.user_cache_path("budgetdoe") / "written" / hashlib.sha256(os.fsencode(target)).hexdigest()


def _at_risk(target: Path, holds: Collection[str]) -> str | None:
    """Why replacing `target` with a file that `holds` these columns could lose something."""
    try:
        receipt = json.loads(_receipt(target).read_text())
    except (OSError, ValueError):
        return "exists, and is not known to be budgetdoe's own output"
    with target.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != receipt["sha256"]:
            return "has changed since budgetdoe wrote it"
    lost = [name for name in receipt["holds"] if name not in holds]
    return f"holds values in column {lost[0]!r}, which the new file lacks" if lost else None


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        if os.path.exists(draft):
            draft.unlink()
