"""How to read a graph's tables. Nothing heavy is imported here, so a command line can start quickly."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from graphwright.base.errors import InputError

Kind = Literal["number", "category", "boolean", "date", "text", "tokens", "embedding"]
KINDS: tuple[str, ...] = get_args(Kind)
TaskName = Literal["classification", "multilabel", "regression"]


def _flag(flag: str, help: str, choices: tuple[str, ...] = (), metavar: str | None = None) -> dict[str, Any]:
    return {"flag": flag, "help": help, "choices": choices, "metavar": metavar or "|".join(choices) or None}


@dataclass(frozen=True)
class TableOptions:
    """Choices for reading a graph. ``None`` leaves a choice to the reader, which notes what it chose.

    Each field's metadata holds its command-line ``flag``, its ``help``, and any ``choices`` and ``metavar``.
    """

    id: str | None = field(default=None, metadata=_flag("--id", "Column of node ids: id, else the first."))
    source: str | None = field(
        default=None, metadata=_flag("--source", "Column where an edge starts: source, else the first.")
    )
    target: str | None = field(
        default=None, metadata=_flag("--target", "Column where an edge ends: target, else the second.")
    )
    label: str | None = field(
        default=None, metadata=_flag("--label", "Column to predict: label. Blank means unlabelled.")
    )
    ignore: Sequence[str] = field(default=(), metadata=_flag("--ignore", "Column to leave out. Repeatable."))
    kinds: Mapping[str, str] = field(
        default_factory=dict,
        metadata=_flag("--kind", f"COLUMN=KIND overrides a guess: {', '.join(KINDS)}. Repeatable."),
    )
    weight: str | None = field(default=None, metadata=_flag("--weight", "Column of edge weights: weight."))
    relation: str | None = field(
        default=None, metadata=_flag("--relation", "Column of edge types: relation, type or label.")
    )
    directed: bool | None = field(
        default=None,
        metadata=_flag("--directed/--undirected", "Tables are directed by default; .npz files are not."),
    )
    unknown_nodes: str | None = field(
        default=None,
        metadata=_flag(
            "--unknown-nodes",
            "An edge to a node that is not listed: error (default), drop the edge, or add the node.",
            ("error", "drop", "add"),
        ),
    )
    duplicate_ids: str | None = field(
        default=None,
        metadata=_flag(
            "--duplicate-ids",
            "An id listed twice: error (default), or drop the later rows.",
            ("error", "drop"),
        ),
    )
    decimal: str | None = field(
        default=None, metadata=_flag("--decimal", "Decimal mark, where 1,234 is ambiguous.", (".", ","))
    )
    date_order: str | None = field(
        default=None,
        metadata=_flag("--date-order", "Day or month first, where 01/02/2024 is ambiguous.", ("dmy", "mdy")),
    )
    separator: str | None = field(
        default=None, metadata=_flag("--separator", "What separates cells: one character, tab or space.")
    )
    encoding: str | None = field(
        default=None, metadata=_flag("--encoding", "The encoding of the text files, such as cp1251.")
    )
    sheet: str | None = field(default=None, metadata=_flag("--sheet", "The workbook's sheet to read."))
    node_header: int | None = field(
        default=None, metadata=_flag("--node-header", "Line of the node table's header; 0 if it has none.")
    )
    edge_header: int | None = field(
        default=None, metadata=_flag("--edge-header", "Line of the edge table's header; 0 if it has none.")
    )
    labels: str | None = field(
        default=None, metadata=_flag("--labels", "A file of ids and labels, in place of the node table's column.")
    )
    unlabelled: Sequence[str] = field(
        default=(), metadata=_flag("--unlabelled", "A label that means none, such as unknown or -1. Repeatable.")
    )
    task: str | None = field(
        default=None,
        metadata=_flag(
            "--task",
            "Whether a label is a class, a set of labels or a number. By default a class, if it can be one.",
            get_args(TaskName),
        ),
    )
    table: str | None = field(
        default=None, metadata=_flag("--table", "Among linked tables, the one whose rows are predicted.", (), "NAME")
    )
    time: Sequence[str] = field(
        default=(),
        metadata=_flag(
            "--time", "Column that says when a row became known. Never guessed. Repeatable.", (), "[TABLE.]COLUMN"
        ),
    )
    links: Sequence[str] = field(
        default=(),
        metadata=_flag(
            "--link",
            "A key to another table or, without one, a column that links the rows that share a value. Repeatable.",
            metavar="TABLE.COLUMN[=TABLE]",
        ),
    )
    label_delay: str | None = field(
        default=None,
        metadata=_flag(
            "--label-delay",
            "How long a label takes to become known: 90d, 36h, or a bare number where times are counters.",
            metavar="DURATION",
        ),
    )

    def __post_init__(self) -> None:
        for name in ("ignore", "time", "links"):
            given = getattr(self, name)
            if isinstance(given, Mapping) and name == "links":
                given = [f"{column}={parent}" if parent else column for column, parent in given.items()]
            object.__setattr__(self, name, (given,) if isinstance(given, str | int) else tuple(given or ()))
        if (delay := self.label_delay) is not None:
            text = f"{delay.total_seconds()}s" if isinstance(delay, datetime.timedelta) else str(delay)
            object.__setattr__(self, "label_delay", text)
        unlabelled = (self.unlabelled,) if isinstance(self.unlabelled, str | int) else self.unlabelled or ()
        object.__setattr__(self, "unlabelled", tuple(map(str, unlabelled)))
        object.__setattr__(self, "kinds", dict(self.kinds or {}))
        for name, option in self.__dataclass_fields__.items():
            value, choices = getattr(self, name), option.metadata["choices"]
            if choices and value is not None and value not in choices:
                allowed = " or ".join(map(repr, choices))
                raise InputError(f"{option.metadata['flag']} cannot be {value!r}. Pass {allowed}.")
        for column, kind in self.kinds.items():
            if kind not in KINDS:
                raise InputError(f"--kind {column}={kind}: unknown kind. Choose from {', '.join(KINDS)}.")
