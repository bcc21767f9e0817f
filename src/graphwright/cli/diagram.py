"""Linked tables as a small diagram, for `inspect`."""

from collections.abc import Mapping
from typing import Any

from graphwright.base.wording import counted
from graphwright.cli.terminal import table


def diagram(database: Mapping[str, Any]) -> list[str]:
    """Return a line for each table of a database's description, with a line under it for each of its keys."""
    if not database:
        return []
    rows = [("table", "rows", "columns", "known")]
    for about in sorted(database["tables"], key=lambda about: about["name"] != database["main"]):
        name = about["name"] + (" (predicted)" if about["name"] == database["main"] else "")
        columns = "shared values" if about["shared_values"] else f"{len(about['columns']):,}"
        rows.append((name, f"{about['rows']:,}", columns, _known(about)))
        rows += [(_key(key), "", "", _unmatched(key)) for key in database["keys"] if key["table"] == about["name"]]
    lines, examples = table(rows, 4), database["examples"]
    if examples["times"]:
        delay = f"; a label is known after {database['label_delay']}" if database["label_delay"] else ""
        lines += ["", f"  {counted(examples['count'], 'example')}, {_period(examples['times'])}{delay}"]
    return lines


def _key(key: Mapping[str, Any]) -> str:
    return f"  {key['column']} → {key['parent']}"


def _unmatched(key: Mapping[str, Any]) -> str:
    return ", ".join(f"{key[kind]:,} {kind}" for kind in ("dangling", "blank") if key[kind])


def _known(about: Mapping[str, Any]) -> str:
    if not about["times"]:
        return "never" if about["time"] else "always"
    return f"{_period(about['times'])}, by {about['time'] or 'its keys'}"


def _period(times: Mapping[str, Any]) -> str:
    return f"{times['first']} to {times['last']}" + (f" ({times['blank']:,} with no time)" if times["blank"] else "")
