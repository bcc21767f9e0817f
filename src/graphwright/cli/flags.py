"""The arguments and flags that several commands share."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from graphwright import InputError, TableOptions

_READING, _RUNNING = "Reading the graph", "Running"
PRIVACY = "Privacy"

GraphName = Annotated[
    str | None,
    Argument(
        metavar="GRAPH",
        help="A folder with nodes.* and edges.*, or of linked tables; one table, with --link; "
        "an .npz, GML, GraphML or GEXF file; or a benchmark's name.",
    ),
]
Nodes = Annotated[Path | None, Option(help="The node table, in place of GRAPH.", rich_help_panel=_READING)]
Edges = Annotated[
    Path | None, Option(help="The edge table, in place of GRAPH. It may stand alone.", rich_help_panel=_READING)
]
Out = Annotated[Path, Option(metavar="RUN", help="The folder to write.")]
TimeLimit = Annotated[
    float | None, Option(metavar="SECONDS", help="End within this time. auto has a default, and other methods none.")
]
SplitText = Annotated[
    str | None,
    Option(
        "--split",
        metavar="SPLIT",
        help="A benchmark split's number, a column of train/validation/test, or fractions such as 0.6/0.2/0.2. "
        "Without one, labels are held out for the score and the model is then refitted on all.",
    ),
]
MetricName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="accuracy, balanced_accuracy, macro_f1, roc_auc or average_precision; for numbers r2, rmse or mae. "
        "By default, what suits the labels.",
    ),
]
Llm = Annotated[
    str | None,
    Option(metavar="MODEL", help="A model on an OpenAI-compatible server, or hf:NAME to run one in this process."),
]
Delta = Annotated[
    float | None, Option(metavar="X", help="The δ that goes with --epsilon; 1e-6 by default.", rich_help_panel=PRIVACY)
]
Changes = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a setting. Repeatable.")]
Seed = Annotated[int, Option(metavar="N", help="The seed of every random choice.", rich_help_panel=_RUNNING)]
Jobs = Annotated[int | None, Option(metavar="N", min=1, help="Cores to use. By default all.", rich_help_panel=_RUNNING)]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu or cuda.", rich_help_panel=_RUNNING)]
MemoryLimit = Annotated[
    str | None,
    Option(metavar="GIB", help="Such as 8, or 500MB. By default, most of the machine's.", rich_help_panel=_RUNNING),
]
Resume = Annotated[bool, Option("--resume", help="Continue the run in RUN.", rich_help_panel=_RUNNING)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out holds.", rich_help_panel=_RUNNING)]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder, or a site's folder in a federated run.")]
FreshLabels = Annotated[bool, Option("--fresh-labels", help="Read GRAPH's labels as input, though never a node's own.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON alone on standard output.", rich_help_panel=_RUNNING)]


def parse_kinds(pairs: Sequence[str]) -> dict[str, str]:
    """Turn the values of ``--kind COLUMN=KIND`` into ``TableOptions.kinds``."""
    kinds = {}
    for pair in pairs:
        column, _, kind = pair.rpartition("=")
        if not column:
            raise InputError(f"--kind {pair!r} is not COLUMN=KIND. Write, say, --kind zip=category.")
        kinds[column] = kind.strip().lower()
    return kinds


def parse_changes(changes: list[str] | None) -> dict[str, str]:
    parsed = {}
    for change in changes or ():
        name, equals, value = change.partition("=")
        if not equals:
            raise InputError(f"--set {change} has no value.\nWrite NAME=VALUE, as in --set trials=20.")
        parsed[name.strip().replace("-", "_")] = value.strip()
    return parsed


def with_table_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's ``options`` parameter by a flag for each field of `TableOptions`."""
    fields, flags = dataclasses.fields(TableOptions), []
    for field in fields:
        kind = field.type if type(None) in typing.get_args(field.type) else list[str] | None
        about = field.metadata
        flag = Option(about["flag"], help=about["help"], metavar=about["metavar"], rich_help_panel=_READING)
        annotation: Any = Annotated[kind, flag]
        flags.append(inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))

    @functools.wraps(command)
    def flagged(**arguments: Any) -> None:
        given = {field.name: arguments.pop(field.name) for field in fields}
        given["kinds"] = parse_kinds(given["kinds"] or ())
        command(**arguments, options=TableOptions(**given))

    parameters = [*(p for p in inspect.signature(command).parameters.values() if p.name != "options"), *flags]
    flagged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flagged.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flagged
