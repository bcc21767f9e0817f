"""Writes that either happen whole or not at all, and the folder for what can be made again."""

import os
from pathlib import Path

from graphwright.base.errors import InputError


def write_atomically(path: Path, content: bytes) -> None:
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
            path.write_bytes(content)
            return
        path = path.resolve()
        partial = path.with_name(f".{path.name}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}.\n"
            "Free some space or choose a place that you can write to. What was written before is intact."
        ) from error


def sync_folder(folder: Path) -> None:
    """Make a file's replacement in this folder last through a loss of power. Windows has no call for that."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def cache_folder() -> Path | None:
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "graphwright"
    except RuntimeError:  # there is no home folder
        return None


def already_exists(path: Path) -> InputError:
    return InputError(f"{path} exists.\nChoose another --out, or pass --overwrite to replace it.")


def check_page_path(path: Path, may_replace: bool) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out writes a page, and {path} is not named as one.\nName an .html file, or pass --json.")
    if path.exists() and not may_replace:
        raise already_exists(path)
