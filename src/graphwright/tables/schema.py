"""How a graph was read. A model keeps this, to read later graphs alike."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, Self

import pydantic

from graphwright.base.errors import InputError
from graphwright.base.records import from_json
from graphwright.tables.options import TableOptions, TaskName

# A model of version 1 was trained on cells read verbatim (see `open_table`), and perhaps on mask columns, so its
# graphs are still read that way.
VERSION = 2

# Dates are seconds since 1970 in UTC. Numbers, such as counters, are as they were written.
Clock = Literal["dates", "numbers"]
Layout = Literal["edges", "tables"]


class Key(pydantic.BaseModel, frozen=True):
    """A ``column`` of ``table`` that names rows of ``parent``."""

    table: str
    column: str
    parent: str


class TableSchema(pydantic.BaseModel, frozen=True):
    """How one of several linked tables was read: its own key, its time and its other columns."""

    key: str | None = None
    time: str | None = None
    columns: list[str] = []
    kinds: dict[str, str] = {}
    notation: dict[str, str] = {}


class Schema(pydantic.BaseModel, frozen=True, extra="allow"):
    """The columns' roles and notations, and the reader's choices. As JSON it is the public ``Graph.reading``.

    Attributes:
        notation: Each column's decimal mark or date order, if one was settled.
        unsettled: Each column that can be read two ways, with the error to raise if it is used.
        flagged: The decimal mark and date order that the user named.
        masks: The columns that held a split.
        split_names: The columns of a label table that did.
        negative_labels: Whether some class numbers were negative, and so were read as unlabelled.
        layout: If the graph has a database, whether it came as nodes and edges or as linked tables.
        table: The table whose rows are the nodes.
        tables: Those that were read. A key to any other name links the rows that share a value.
        label_time: The column of the labels' times, if they are timed, with ``label_time_notation``.
        label_delay: How long a label takes to become known, in the unit of the ``clock``.
    """

    version: int = 1
    id: str | None = None
    label: str | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    relation: str | None = None
    ignore: list[str] = []
    masks: list[str] = []
    split_names: list[str] = []
    kinds: dict[str, str] = {}

    notation: dict[str, str] = {}
    unsettled: dict[str, str] = {}
    flagged: list[str | None] = []
    weight_mark: str | None = None

    directed: bool | None = None
    unknown_nodes: str | None = None
    duplicate_ids: str | None = None
    unlabelled: list[str] = []
    label_table: bool = False
    task: TaskName = "classification"
    negative_labels: bool = False
    integer_labels: bool = False
    boolean_labels: bool = False

    layout: Layout | None = None
    table: str | None = None
    tables: dict[str, TableSchema] = {}
    links: list[Key] = []
    clock: Clock | None = None
    label_time: str | None = None
    label_time_notation: str | None = None
    label_delay: float | None = None

    @classmethod
    def of(cls, reading: Mapping[str, Any] | None) -> Self:
        if reading is not None and not isinstance(reading, Mapping):
            raise InputError(f"reading is a {type(reading).__name__}.\nPass a graph's reading, or a model's reading_.")
        return from_json(cls, dict(reading or {}), "the reading's")

    def __bool__(self) -> bool:
        """Say whether anything was read. An empty schema stands for no earlier graph."""
        return bool(self.model_fields_set)

    def replace(self, **changes: Any) -> Self:
        return self.of(self.to_json() | changes)

    def filling_in(self, options: TableOptions) -> TableOptions:
        """Return the options, with this schema's ways of treating rows and labels where they have none."""
        return dataclasses.replace(
            options,
            unknown_nodes=options.unknown_nodes or self.unknown_nodes,
            duplicate_ids=options.duplicate_ids or self.duplicate_ids,
            unlabelled=options.unlabelled or tuple(self.unlabelled),
        )

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)
