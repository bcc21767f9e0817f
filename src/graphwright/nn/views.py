"""The part of a graph that one pass of a network reads: all of it, some rows alone, or a sample around them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from graphwright.graph.hops import Flow, flows
from graphwright.kernels.elementwise import first_rows
from graphwright.kernels.messages import EdgeRows
from graphwright.kernels.sampling import sample_rows
from graphwright.kernels.sparse import Sparse
from graphwright.kernels.tape import Matrix
from graphwright.kernels.typed import Typed
from graphwright.nn.aggregates import label_summary, neighbour_means, side_by_side
from graphwright.nn.architecture import Architecture
from graphwright.nn.geometry.embedding import Embedding
from graphwright.nn.inputs import Inputs, as_operand
from graphwright.nn.neighbourhood import Neighbourhood

AdjacencyKind = Literal["hop set", "beyond", "typed", "edges"] | Embedding  # the kinds of matrix that operators read
Adjacency = Neighbourhood | Typed | EdgeRows
Narrowable = TypeVar("Narrowable", Neighbourhood, EdgeRows)

FAN_OUT = 10
_CPU = torch.device("cpu")


class _Place(NamedTuple):
    """Names one of the matrices that a network reads."""

    layer: int
    kind: AdjacencyKind
    flow: Flow


class View:
    """The whole graph, of which ``rows`` are scored.

    Attributes:
        nodes: The nodes that the input layer reads.
    """

    nodes: Any = slice(None)

    def __init__(self, inputs: Inputs, config: Architecture, rows: Tensor | None) -> None:
        self.inputs, self.config = inputs, config
        self.rows = rows
        self.scored = np.arange(inputs.store.n_examples) if rows is None else rows.numpy(force=True)

    def _table(self, name: str, build: Any, device: torch.device, *key: object) -> Any:
        key = name, device, self.config.direction, self.config.weighted, self.scored.tobytes(), *key
        return self.inputs.cache.recent(key, lambda: as_operand(build(), device))

    def features(self, device: torch.device) -> Tensor | Sparse:
        return self.inputs.features(self.config.scaling, device)

    def shown_labels(self) -> np.ndarray:
        """Return the visible label of each of ``nodes``, with that of every node that is scored hidden."""
        is_shown = self.inputs.is_visible.copy()
        is_shown[self.scored] = False
        labels, is_shown = self.inputs.visible_labels[self.nodes], is_shown[self.nodes]
        if self.inputs.has_classes:
            return np.where(is_shown, labels, -1)
        return np.column_stack([~is_shown, np.where(is_shown[:, None], labels, 0)])  # as a one-hot class would be

    def positions(self, device: torch.device) -> Tensor:
        """Return the positions of ``nodes``, with coordinates about as large as standardised features."""
        count = self.config.positions

        def build() -> Tensor:
            return torch.from_numpy(self.inputs.positions(count, slice(None)) * (count**0.5 / 2)).to(device)

        return self.inputs.cache.kept(("positions", count, device), build)[self.nodes]

    def aggregates(self, nodes: Any, like: Tensor) -> Tensor:
        return torch.from_numpy(self.inputs.aggregates(self.config.tables, nodes)).to(like)

    def context(self) -> Sparse:
        """Return the features of those of ``nodes`` that are rows of tables."""
        context = self.inputs.store.context
        assert context is not None
        if isinstance(self.nodes, slice):
            return self.inputs.cache.kept("context", lambda: Sparse(context))
        return Sparse(context[self.nodes])

    def summary(self, n_outputs: int, device: torch.device) -> Sparse:
        build = lambda: label_summary(self.inputs, self.config, n_outputs, self.scored)  # noqa: E731
        return self._table("summary", build, device, self.config.relations)

    def adjacency(self, k: int, kind: AdjacencyKind, flow: Flow) -> Any:
        """Return a `Neighbourhood` of layer ``k``, its `Typed` matrix, or the `EdgeRows` that are `wanted`."""
        whole = self._whole_adjacency(k, kind, flow, self.config.layers[k].self_loops)
        return self.wanted(k, whole) if kind == "edges" else whole

    def _whole_adjacency(self, k: int, kind: AdjacencyKind, flow: Flow, self_loops: bool) -> Any:
        inputs, config = self.inputs, self.config
        if kind == "hop set":
            return inputs.neighbourhood(config.layers[k].hop, flow, config.hop_limit, self_loops, config.weighted)
        if kind == "edges":
            return inputs.edge_rows(flow, config.edge_features)
        if kind == "beyond":
            return inputs.beyond(flow, config.hop_limit)
        return inputs.typed(flow, config.relations) if kind == "typed" else inputs.geometric(kind, flow)

    def wanted(self, k: int, neighbours: Narrowable) -> Narrowable:
        """Return a matrix that is right in the rows that are read after layer ``k``."""
        config = self.config
        # A batch norm reads every row. With masked labels the scored rows change at each step.
        if self.rows is None or k < len(config.layers) - 1 or config.layers[k].norm == "batch":
            return neighbours
        return neighbours if config.labels == "masked" else neighbours.narrowed(self.rows)

    def trim(self, k: int, state: Matrix) -> Matrix:
        """Return the rows of a state that are read after layer ``k``."""
        return state

    def pick(self, state: Tensor) -> Tensor:
        return state if self.rows is None else state.index_select(0, self.rows)


class Rows(View):
    """The scored rows alone, for a network without graph layers."""

    def __init__(self, inputs: Inputs, config: Architecture, rows: Tensor | None) -> None:
        super().__init__(inputs, config, rows)
        self.nodes = self.scored

    def _features(self) -> Any:
        x = self.inputs.matrix(self.config.scaling)
        means = neighbour_means(self.inputs, self.config, x, self.config.scaling, self.nodes)
        return side_by_side([x[self.nodes], *means]) if means else x[self.nodes]

    def features(self, device: torch.device) -> Tensor | Sparse:
        return self._table("features", self._features, device, self.config.scaling, self.config.aggregates)

    def pick(self, state: Tensor) -> Tensor:
        return state[: len(self.scored)]


class Batch(Rows):
    """Some of the rows, for a network without graph layers. Its tables are cut from those of all the rows."""

    def __init__(self, inputs: Inputs, config: Architecture, rows: Tensor, chosen: np.ndarray) -> None:
        super().__init__(inputs, config, rows[chosen])
        self._all, self._chosen = Rows(inputs, config, rows), chosen

    def _cut(self, table: Any, device: torch.device) -> Any:
        return as_operand((table.matrix if isinstance(table, Sparse) else table.numpy())[self._chosen], device)

    def features(self, device: torch.device) -> Tensor | Sparse:
        return self._cut(self._all.features(_CPU), device)

    def summary(self, n_outputs: int, device: torch.device) -> Sparse:
        return self._cut(self._all.summary(n_outputs, _CPU), device)


class Sample(Rows):
    """The scored rows, then a sample of what the last layer reads for them, then of what the one before reads...

    A drawn edge counts for those that it stands for, and degrees are the whole graph's, so sums and means are right
    on average. Once the sample is full, edges that lead out of it are left out.

    Args:
        reach: For each layer, how many steps its operators take along each kind of matrix.
        most: The nodes at which the sample is full.
    """

    def __init__(
        self,
        inputs: Inputs,
        config: Architecture,
        rows: Tensor,
        reach: Sequence[Mapping[AdjacencyKind, int]],
        most: int,
        seed: int,
        fan_out: int = FAN_OUT,
    ) -> None:
        super().__init__(inputs, config, rows)
        size = len(self.scored)
        nodes = np.empty(max(most, size), np.int64)
        position = np.full(inputs.n_nodes, -1, np.int32)
        nodes[:size], position[self.scored] = self.scored, np.arange(size)
        self._adjacencies: dict[_Place, Any] = {}
        self._read_after = [0] * len(reach)
        for k in reversed(range(len(reach))):
            self._read_after[k], first = size, 0
            keys = [_Place(k, kind, flow) for kind in reach[k] for flow in flows(config.direction)]
            wholes = {key: self._whole_adjacency(*key, False) for key in keys}
            drawn: dict[_Place, list[Any]] = {key: [] for key in keys}
            for _ in range(max(1, *reach[k].values())):
                stop = size
                for key, whole in wholes.items():
                    starts, columns, *_ = _arrays_of(whole)
                    *sampled, size = sample_rows(starts, columns, nodes, position, first, stop, size, fan_out, seed + k)
                    drawn[key].append(sampled)
                first = stop
            for key, whole in wholes.items():
                entries = [*map(np.concatenate, zip(*drawn[key], strict=True))]
                loops = key.kind == "hop set" and config.layers[k].self_loops
                self._adjacencies[key] = _part_of(whole, nodes[:size], position, loops, *entries)
        self.nodes = nodes[:size]

    def _table(self, name: str, build: Any, device: torch.device, *key: object) -> Any:
        return as_operand(build(), device)

    def adjacency(self, k: int, kind: AdjacencyKind, flow: Flow) -> Any:
        return self._adjacencies[_Place(k, kind, flow)]

    def wanted(self, k: int, neighbours: Narrowable) -> Narrowable:
        return neighbours

    def trim(self, k: int, state: Matrix) -> Matrix:
        return first_rows(state, self._read_after[k])


def _arrays_of(whole: Adjacency) -> tuple[np.ndarray, ...]:
    return whole.ones.arrays if isinstance(whole, Neighbourhood) else whole.arrays


def _part_of(whole: Adjacency, nodes: np.ndarray, position: np.ndarray, loops: bool, *drawn: np.ndarray) -> Adjacency:
    rows, entries, factors = drawn
    _, columns, values, *tags = _arrays_of(whole)
    columns, values = position[columns[entries]], values[entries] * factors
    if isinstance(whole, Typed):
        return Typed(len(nodes), rows, columns, values, tags[0][entries])
    if isinstance(whole, EdgeRows):
        return EdgeRows(len(nodes), rows, columns, values, tags[0][entries], whole.features)
    members = scipy.sparse.csr_array((values, (rows, columns)), shape=(len(nodes), len(nodes)))
    part = Neighbourhood(members, (whole.degrees[0][nodes], whole.degrees[1][nodes]))
    return part.with_loops(whole.loop_strengths[nodes]) if loops else part
