"""Writing to a terminal. Users' text is shown as text: no markup, and no control characters."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from graphwright.report.phrases import duration

_PLAIN_INTERVAL = 15.0  # seconds between progress lines when standard error is not a terminal


def printable(text: object, stream: TextIO | None = None) -> str:
    """Escape control characters, and what the encoding of ``stream`` lacks. By default that is standard output.

    Windows writes redirected output in a code page such as cp1252.
    """
    encoding = getattr(stream or sys.stdout, "encoding", None) or "utf-8"
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))
    if not "→".encode(encoding, "ignore"):
        shown = shown.replace("→", "->")
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def show(text: str) -> None:
    """Write a result to standard output."""
    print(*map(printable, text.split("\n")), sep="\n")


def say(text: str) -> None:
    """Write progress or an error to standard error."""
    print(*(printable(line, sys.stderr) for line in text.split("\n")), sep="\n", file=sys.stderr, flush=True)


def table(rows: Sequence[Sequence[object]], left: int = 1) -> list[str]:
    """Return indented lines, with the first ``left`` columns aligned left and the rest right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = [[x.ljust(widths[k]) if k < left else x.rjust(widths[k]) for k, x in enumerate(row)] for row in cells]
    return ["  " + "  ".join(row).rstrip() for row in padded]


def remarks_of(result: dict[str, Any]) -> list[str]:
    remarks = [*(f"Warning: {warning}" for warning in result["warnings"]), *result["notes"]]
    return ["", *map(printable, remarks)] if remarks else []


@contextmanager
def progress_bars() -> Iterator[Callable[[str, float], None]]:
    """Yield a function that shows how far each step is and how long it has left."""
    if not sys.stderr.isatty():
        yield _progress_lines()
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description:<26}"),
        progress.BarColumn(30),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        progress.TextColumn("{task.fields[word]}"),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True, markup=False), refresh_per_second=4, speed_estimate_period=120
    ) as bars:
        tasks: dict[str, progress.TaskID] = {}
        updated = 0.0

        def report(step: str, done: float) -> None:
            nonlocal updated
            if step not in tasks:
                for earlier in tasks.values():
                    bars.update(earlier, completed=1, word="")
                tasks[step] = bars.add_task(step, total=1, word="left")
            if done == 1 or time.monotonic() > updated + 0.2:
                updated = time.monotonic()
                bars.update(tasks[step], completed=done, word="" if done == 1 else "left")

        yield report


def _progress_lines() -> Callable[[str, float], None]:
    began: dict[str, tuple[float, float]] = {}
    spoken = 0.0

    def report(step: str, done: float) -> None:
        nonlocal spoken
        now = time.monotonic()
        if step not in began:
            began[step], spoken = (now, done), now
            say(f"{step}: started")
        elif now > spoken + _PLAIN_INTERVAL and began[step][1] < done < 1:
            since, first = began[step]
            spoken = now
            say(f"{step}: {done:.0%}, about {duration((now - since) * (1 - done) / (done - first))} left")

    return report
