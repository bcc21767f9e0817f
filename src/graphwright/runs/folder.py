"""Run folders on disk: claiming one, writing it whole, and checking it when it is read."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, TypeVar

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from graphwright.base.errors import InputError
from graphwright.base.files import write_atomically
from graphwright.base.records import from_json, record
from graphwright.runtime.checkpoint import Checkpoint

FORMAT = 2
MANIFEST = "run.json"
CHECKPOINT = "checkpoint.safetensors"
SENT = "sent.csv"  # at a site of a consortium
_STAGING, _LOCK = ".staging", ".lock"
_LOCK_WAIT = 0.2  # seconds, as `check_free` in another process may hold the lock for a moment
# The settings whose defaults differ, in a request of format 1 and now. The same command still resumes its run.
_NEW_DEFAULTS = (
    ("format", None, FORMAT),
    ("search", "tpe", "surrogate"),
    ("direction", "undirected", "auto"),
    ("layers", 3, None),
    ("shrink_epochs", 200, 50),
    ("final_epochs", 1000, 100),
    ("tuning", None, "wide"),
    ("tuning", None, "paper"),
    ("tuning", None, "own"),
    ("labels", None, True),
    ("proposals", None, 1),
    ("proposals", None, 4),
    ("positions", None, "auto"),
)

T = TypeVar("T")


def as_json(value: Any) -> bytes:
    return (json.dumps(value, indent=1, allow_nan=False) + "\n").encode()


def manifest(kind: str, files: Mapping[str, bytes]) -> bytes:
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return as_json({"format": FORMAT, "graphwright": version("graphwright"), "kind": kind, "files": digests})


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Keep other writers out. The operating system frees the lock when its process dies, whatever file is left."""
    lock = FileLock(path / _LOCK, timeout=_LOCK_WAIT, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"another run is writing to {path}.\nChoose another --out, or wait until that run has ended."
        ) from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.\nChoose a place that you can write to.") from error
    try:
        yield
    finally:
        # Deleted while it is held, so that it cannot be the next writer's. On Windows the release deletes it.
        with suppress(OSError):
            (path / _LOCK).unlink()
        lock.release()


@contextmanager
def claimed(path: Path, overwrite: bool) -> Iterator[None]:
    """Hold a folder for one writer, or refuse it as `check_free` does."""
    check_free(path, overwrite)
    with _locked(path):
        _check_content(path, overwrite)  # another run may have ended there since the first look
        yield


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse a folder that is being written, or where a run would replace what the user did not ask to replace."""
    if (path / _LOCK).exists():
        with _locked(path):
            pass
    _check_content(path, overwrite)


def _check_content(path: Path, overwrite: bool) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, and a run is a folder.\nChoose another --out.")
    if not path.exists() or all(item.name.startswith(".") for item in path.iterdir()):
        return
    ours = (path / MANIFEST).is_file() and b'"graphwright"' in (path / MANIFEST).read_bytes()
    if not ours and not (path / CHECKPOINT).exists():
        raise InputError(f"{path} holds other files and is not a run folder.\nChoose a new or empty folder for --out.")
    if not overwrite and (path / CHECKPOINT).exists():
        raise InputError(
            f"{path} holds an unfinished run.\n"
            f"Repeat {_how_to_continue(path)} to continue it, or pass --overwrite to start again."
        )
    if not overwrite:
        raise InputError(f"{path} already holds a run.\nChoose another --out, or pass --overwrite to replace it.")


def _how_to_continue(path: Path) -> str:
    return "graphwright join" if (path / SENT).exists() else "its command with --resume"


def finished_request(path: Path) -> Mapping[str, Any] | None:
    """Return what a finished run was asked for. A site's run has no such record."""
    result = read_folder(path, lambda name: name == "result.json", lambda kind, files: json.loads(files["result.json"]))
    return result.get("request")


def _is_of_format_1(request: Mapping[str, Any]) -> bool:
    return "format" not in request


def check_same(path: Path, before: Mapping[str, Any] | None, now: Mapping[str, Any]) -> None:
    """Refuse to resume a run that was asked for something else, or that is a site's and so has no request."""
    if before is None:
        raise InputError(
            f"cannot resume {path}, because it is the folder of one site of a federation.\n"
            "To continue the federation, repeat federate with its own --out and --resume, and any site's join as it "
            "was. For a new run, choose another --out."
        )
    if ("method" in before) != ("method" in now):
        raise InputError(
            f"cannot resume {path}, because graphwright {'fit' if 'method' in before else 'federate'} wrote it.\n"
            "Repeat that command with --resume, or choose another --out."
        )
    now = json.loads(json.dumps(now))
    changed = [name for name in {**before, **now} if before.get(name) != now.get(name)]
    if _is_of_format_1(before):
        changed = [name for name in changed if (name, before.get(name), now.get(name)) not in _NEW_DEFAULTS]
    if changed:
        changes = ["the data" if name == "data" else f"{name} (was {json.dumps(before.get(name))})" for name in changed]
        raise InputError(
            f"cannot resume {path}, because these have changed: {', '.join(changes)}.\n"
            "Repeat the original command with --resume, or pass --overwrite to start again."
        )


def open_checkpoint(
    path: Path, request: Mapping[str, Any], resume: bool, frozen: Callable[[], bool], tell: Callable[[str], None]
) -> Checkpoint:
    """Return the folder's checkpoint if it was made for the same request, or else start one."""
    file, request = path / CHECKPOINT, {**request, "graphwright": version("graphwright")}
    try:
        checkpoint = Checkpoint(file, frozen, resume)
    except (SafetensorError, ValueError, KeyError) as error:
        raise InputError(f"{file} is damaged.\nPass --overwrite in place of --resume to start again.") from error
    if resume and file.exists():
        check_same(path, checkpoint.get("request"), request)
        if _is_of_format_1(checkpoint.get("request")):
            tell(f"An earlier Graphwright, whose search differs, left {path} unfinished, so the search starts anew.")
            checkpoint = Checkpoint(file, frozen, resume=False)
    checkpoint.put("request", request)
    checkpoint.write()
    return checkpoint


def write_folder(path: Path, files: Mapping[str, bytes], finished: bool = True) -> None:
    """Write every file aside first, so that a full disk leaves an earlier run whole. The manifest moves in last."""
    try:
        earlier = set(_read_manifest(path).files)
    except InputError:
        earlier = set()
    staging = path / _STAGING
    try:
        for name, content in files.items():
            write_atomically(staging / name, content)
        for name in sorted(files, key=lambda name: name == MANIFEST):
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(path / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    for name in earlier - set(files):
        (path / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            if (path / parent).is_dir() and not any((path / parent).iterdir()):
                (path / parent).rmdir()
    if finished:
        (path / CHECKPOINT).unlink(missing_ok=True)


def _damaged(path: Path, what: str) -> InputError:
    return InputError(f"the run folder {path} is damaged: {what}.\nRestore it from a copy, or fit again.")


@record
class _Manifest:
    format: int
    graphwright: str
    kind: Literal["model", "federation"]
    files: dict[str, str]


def _read_manifest(path: Path) -> _Manifest:
    if not (path / MANIFEST).is_file():
        if (path / CHECKPOINT).exists():
            raise InputError(f"the run in {path} has not finished.\nRepeat {_how_to_continue(path)}.")
        raise InputError(f"{path} is not a run folder: it has no {MANIFEST}.\nName a folder that --out wrote.")
    try:
        content = json.loads((path / MANIFEST).read_bytes())
        listing = from_json(_Manifest, content, MANIFEST) if content["format"] <= FORMAT else None
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(path, f"{MANIFEST} cannot be read") from error
    if listing is None:
        raise InputError(
            f"{path} was written by a newer Graphwright, in format {content['format']}. This one reads up to "
            f"format {FORMAT}.\nUpgrade Graphwright to open it."
        )
    if any(Path(name).is_absolute() or ".." in Path(name).parts for name in listing.files):
        raise _damaged(path, f"{MANIFEST} lists a file outside the folder")
    return listing


def kind_of(path: Path) -> str:
    return _read_manifest(path).kind


def read_folder(path: Path, needed: Callable[[str], bool], parse: Callable[[str, dict[str, bytes]], T]) -> T:
    """Parse a run's kind and those of its files that are as they were written. The needed ones must be."""
    listing, files = _read_manifest(path), {}
    for name, digest in listing.files.items():
        content = (path / name).read_bytes() if (path / name).is_file() else None
        if content is not None and hashlib.sha256(content).hexdigest() == digest:
            files[name] = content
        elif needed(name):
            raise _damaged(path, f"{name} is {'missing' if content is None else 'not as it was written'}")
    try:
        return parse(listing.kind, files)
    except (KeyError, TypeError, RuntimeError, SafetensorError, json.JSONDecodeError) as error:
        raise _damaged(path, f"its files do not fit together ({error!r})") from error
