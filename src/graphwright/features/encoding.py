"""From a graph's raw features to the matrix that a network reads."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import scipy.sparse
from pydantic import Discriminator

from graphwright.base.errors import InputError
from graphwright.base.memory import check_room
from graphwright.base.records import from_json, record, to_json
from graphwright.base.wording import Guess, counted, quote_list, quoted
from graphwright.features import blocks
from graphwright.features.agreement import agree_columns, agree_matrix
from graphwright.features.columns import EMPTY, IGNORED, Column, feature_columns
from graphwright.features.drift import ColumnProfile, drift_warning, profile, written_kind
from graphwright.features.outlier_warnings import Outliers, in_column, in_dense, in_matrix
from graphwright.features.outliers import weight_limit
from graphwright.graph.edges import merged
from graphwright.graph.graph import Graph
from graphwright.tables.names import Names, name_key
from graphwright.tables.notation import trained_notation
from graphwright.tables.schema import Schema

if TYPE_CHECKING:
    from graphwright.features.sentence_model import SentenceModel

FORMAT = 3  # 2 has no text model, and 1 no clipping either. The lowest that suffices is written
_COLUMNS_AT_ONCE, _ROWS_AT_ONCE = 16, 4096
_DEGREES = Guess("(degrees)", "number", "no column gives a feature, so in- and out-degrees stand in")


@record
class _SavedEncoder:
    format: int
    columns: list[tuple[str, Annotated[blocks.ColumnBlock, Discriminator("block")]]]
    matrix: Annotated[blocks.MatrixBlock, Discriminator("block")] | None
    guesses: tuple[Guess, ...]
    sparse: bool
    profiles: tuple[tuple[str, ColumnProfile], ...] = ()
    weight_limit: float | None = None


@dataclass(frozen=True)
class Encoder:
    """A fitted encoding of named columns, of a matrix or, with neither, of the nodes' degrees.

    Attributes:
        guesses: each column's name, its kind and the reason, including columns that give no features.
        sparse: whether ``transform`` returns a CSR matrix.
        profiles: what each column was like in fitting. An encoder agreed between sites has none until ``at_site``.
        weight_limit: the largest ordinary magnitude among the edge weights, if they had outliers in fitting.
    """

    columns: Mapping[str, blocks.ColumnBlock]
    matrix: blocks.MatrixBlock | None
    guesses: tuple[Guess, ...]
    sparse: bool
    profiles: Mapping[str, ColumnProfile] = field(default_factory=dict)
    weight_limit: float | None = None

    @property
    def n_features(self) -> int:
        """The width of the encoded matrix."""
        return self.matrix.width if self.matrix else sum(block.width for block in self.columns.values()) or 3

    @classmethod
    def fit(
        cls,
        graph: Graph,
        exclude: Collection[str | None] = (),
        *,
        text_model: str | None = None,
        progress: Callable[[str, float], None] = lambda step, done: None,
    ) -> "Encoder":
        """Learn an encoding from the features of every node. Labels play no part.

        Args:
            text_model: The name or the folder of a sentence model, which embeds the text columns.
            progress: Called during that with a step's name and the share of it that is done.
        """
        model = None
        if text_model is not None:
            from graphwright.features.sentence_model import SentenceModel  # which imports torch

            model = SentenceModel.find(text_model)
        encoder = cls._of_features(graph, exclude, model, progress)
        if model and not encoder._embeds_text:
            raise InputError(
                "a text model is named, and no column holds text.\n"
                "Mark a column with --kind COLUMN=text, or leave out the setting text_model."
            )
        return replace(encoder, weight_limit=weight_limit(graph.edge_weights))

    @classmethod
    def _of_features(
        cls,
        graph: Graph,
        exclude: Collection[str | None],
        model: "SentenceModel | None",
        progress: Callable[[str, float], None],
    ) -> "Encoder":
        if not isinstance(graph.features, pd.DataFrame):
            sparse = blocks.is_sparse(graph.features)
            fitted = blocks.fit_sparse(graph.features) if sparse else blocks.Vectors.fit(graph.features)
            return cls._of_matrix(fitted, _outliers_clause(list(in_matrix(graph.features))))
        columns, profiles, guesses, filled = {}, {}, [], 0.0
        for column in feature_columns(graph, exclude):
            guess = column.guess()
            if guess.kind not in (IGNORED, EMPTY):
                block, far = _fitted(column, guess.kind, model, partial(progress, f"embedding {quoted(column.name)}"))
                guess = _with_outcome(guess._replace(reason=guess.reason + _outliers_clause(far)), block)
                if block.width:
                    columns[column.name], profiles[column.name] = block, profile(column, block)
                    filled += column.numbers().astype(bool).mean() if guess.kind == "boolean" else _filled(block)
            guesses.append(guess)
        return replace(cls._of_columns(columns, guesses, filled), profiles=profiles)

    @classmethod
    def agree(cls, summaries: Sequence[Mapping[str, Any]]) -> "Encoder":
        """Make the one encoding that suits every site, from each site's ``summarise``."""
        if any("matrix" in summary for summary in summaries):
            return cls._of_matrix(agree_matrix(summaries))
        columns, guesses = agree_columns(summaries)
        return cls._of_columns(columns, guesses, sum(map(_filled, columns.values())))

    @classmethod
    def _of_matrix(cls, block: blocks.MatrixBlock, remark: str = "") -> "Encoder":
        sparse = isinstance(block, blocks.Unscaled)
        reason = f"{counted(block.width, 'column')}, {'sparse, left unscaled' if sparse else 'standardised'}{remark}"
        return cls({}, block, (Guess("(matrix)", "number", reason),), sparse)

    @classmethod
    def _of_columns(cls, columns: dict[str, blocks.ColumnBlock], guesses: list[Guess], filled: float) -> "Encoder":
        sparse = bool(filled < sum(block.width for block in columns.values()) / 4)
        columns = {name: columns[name] for name in sorted(columns, key=name_key)}  # whatever the table's order
        return cls(columns, None, tuple(guesses if columns else [*guesses, _DEGREES]), sparse)

    def transform(self, graph: Graph) -> np.ndarray | scipy.sparse.csr_matrix:
        """Return ``(n_nodes, n_features)`` in single precision. Columns not seen in fitting are not read."""
        check_room(graph.n_nodes * self._bytes_of_a_row, "encoding the features", "use fewer columns")
        if self.matrix:
            return self.matrix.scale(self._matrix_of(graph))
        if not self.columns:
            return _degree_features(graph)
        parts: Iterator[Any] = (self.columns[name].transform(column) for name, column in self._columns_of(graph))
        if self.sparse:
            pieces = [scipy.sparse.csr_matrix(part, dtype=np.float32) for part in parts]
            return scipy.sparse.hstack(pieces, format="csr", dtype=np.float32)
        return _side_by_side(parts, (graph.n_nodes, self.n_features))

    def unscaled(self, graph: Graph) -> Iterator[tuple[blocks.ColumnBlock, np.ndarray]]:
        """Yield each block that needs a scale, with its values as ``(n_nodes, n_dimensions)``."""
        if isinstance(self.matrix, blocks.Vectors):
            matrix = self._matrix_of(graph)
            yield self.matrix, matrix.toarray() if scipy.sparse.issparse(matrix) else np.asarray(matrix)
        for name, column in self._columns_of(graph):
            block = self.columns[name]
            if isinstance(block, blocks.Vectors):
                yield block, column.vectors(block.width)
            elif isinstance(block, blocks.Number | blocks.Date):
                yield block, (column.days() if isinstance(block, blocks.Date) else column.numbers())[:, None]

    @property
    def _embeds_text(self) -> bool:
        return any(isinstance(block, blocks.Sentences) for block in self.columns.values())

    @property
    def _bytes_of_a_row(self) -> int:
        """What `transform` takes for each node, roughly. A sparse matrix that was given as one is not counted."""
        if self.sparse:
            return 24 * sum(map(_filled, self.columns.values()))
        widest = max((block.width for block in self.columns.values()), default=0)
        return 4 * (self.n_features + widest + min(self.n_features, _COLUMNS_AT_ONCE))

    def transforms_like(self, other: "Encoder") -> bool:
        """Say whether another encoder gives the same features and edge weights."""

        def essentials(encoder: Encoder) -> tuple[object, ...]:
            notations = {name: profile.notation for name, profile in encoder.profiles.items()}
            return encoder.columns, encoder.matrix, encoder.weight_limit, notations

        return essentials(self) == essentials(other)

    def clip_weights(self, graph: Graph) -> Graph:
        """Return the graph with no edge weight beyond ``weight_limit``."""
        if self.weight_limit is None or graph.edge_weights is None:
            return graph
        return replace(graph, edge_weights=graph.edge_weights.clip(-self.weight_limit, self.weight_limit))

    def at_site(self, graph: Graph) -> "Encoder":
        """Return an agreed encoder that remembers how this site writes its numbers and dates.

        Sites share no figures on a sparse matrix, so each clips its own outliers.
        """
        if isinstance(self.matrix, blocks.Unscaled):
            return replace(self, matrix=blocks.fit_sparse(self._matrix_of(graph)))
        written = ((name, column) for name, column in self._columns_of(graph) if written_kind(self.columns[name]))
        return replace(self, profiles={name: profile(column, self.columns[name]) for name, column in written})

    def drift_warnings(self, graph: Graph) -> list[str]:
        """Return a sentence on each column that is much more unreadable, unknown or blank than in fitting."""
        found = (
            drift_warning(column, self.columns[name], self.profiles.get(name))
            for name, column in self._columns_of(graph)
        )
        return [sentence for sentence in found if sentence]

    def _columns_of(self, graph: Graph) -> Iterator[tuple[str, Column]]:
        """Yield each fitted column's name with the graph's column, set to be read as in fitting."""
        names = Names(graph.features.columns if isinstance(graph.features, pd.DataFrame) else (), "the graph")
        found = {name: names.find(name) or "" for name in self.columns}
        if missing := [name for name, own in found.items() if not own or (own != name and own in found)]:
            raise InputError(
                f"The node table lacks {counted(len(missing), 'column')} that the model was trained on: "
                f"{quote_list(missing)}. Add what is missing, blank if unknown, or train again with --ignore."
            )
        schema = Schema.of(graph.reading)
        for name, own in found.items():
            cells, trained = graph.features[own], self.profiles.get(name, ColumnProfile())
            kind = written_kind(self.columns[name])
            notation = trained_notation(cells, own, kind, trained.notation, schema) if kind else None
            yield name, Column(own, cells, notation, gaps=trained.gaps)

    def _matrix_of(self, graph: Graph) -> Any:
        table = isinstance(graph.features, pd.DataFrame)
        if table or graph.features.shape[1] != self.n_features:
            raise InputError(
                f"The model was trained on a feature matrix of {counted(self.n_features, 'column')}, but "
                f"this graph has a {'table' if table else 'matrix'} of {graph.features.shape[1]:,}. "
                "Give features of the same form and width, or train on this graph."
            )
        return graph.features

    def to_json(self) -> dict[str, Any]:
        """Return the encoder as plain JSON values."""
        clips = self.weight_limit is not None or isinstance(self.matrix, blocks.Clipped)
        version = FORMAT if self._embeds_text else 2 if clips else 1
        columns, profiles = list(self.columns.items()), tuple(self.profiles.items())
        saved = to_json(_SavedEncoder(version, columns, self.matrix, self.guesses, self.sparse, profiles))
        del saved["weight_limit"]
        return saved if self.weight_limit is None else saved | {"weight_limit": self.weight_limit}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Encoder":
        """Rebuild an encoder from ``to_json``."""
        if data.get("format", 0) > FORMAT:
            raise InputError("The encoder was saved by a newer Graphwright. Upgrade to read it.")
        saved = from_json(_SavedEncoder, data, "the saved encoder's")
        profiles = dict(saved.profiles)
        return cls(dict(saved.columns), saved.matrix, saved.guesses, saved.sparse, profiles, saved.weight_limit)


def _side_by_side(parts: Iterator[Any], shape: tuple[int, int]) -> np.ndarray:
    """Join blocks without holding them all. Written one by one, each narrow block would pass over the whole matrix."""
    matrix = np.empty(shape, np.float32)
    waiting, first, stop = [], 0, 0
    for part in parts:
        waiting.append(part.toarray() if scipy.sparse.issparse(part) else part.astype(np.float32, copy=False))
        stop += part.shape[1]
        if stop - first >= _COLUMNS_AT_ONCE or stop == shape[1]:
            for start in range(0, shape[0], _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                matrix[rows, first:stop] = np.hstack([block[rows] for block in waiting])
            waiting, first = [], stop
    return matrix


def _fitted(
    column: Column, kind: str, model: "SentenceModel | None", progress: Callable[[float], None]
) -> tuple[blocks.ColumnBlock, list[Outliers]]:
    if kind == "text" and model and pc.not_equal(column.text, "").true_count:
        return blocks.Sentences.fit(column, model, progress), []
    if kind == "embedding":
        vectors = column.vectors()
        return blocks.Vectors.fit(vectors), list(in_dense(vectors))
    far = in_column(column, kind)
    return blocks.fit_column(column, kind), [far] if far else []


def _filled(block: blocks.ColumnBlock) -> int:
    """Return roughly how many of a row's features in this block are not zero."""
    if isinstance(block, blocks.Sentences):
        return _filled(block.words) + len(block.centre)
    return min(block.width, {blocks.Category: 1, blocks.Terms: 10}.get(type(block), block.width))


def _with_outcome(guess: Guess, block: blocks.ColumnBlock) -> Guess:
    if not block.width:
        advice = f" ({guess.reason})" if "--kind" in guess.reason else ""
        return Guess(guess.column, IGNORED, f"no value occurs twice{advice}")
    if isinstance(block, blocks.Category | blocks.Terms):
        noun = {"category": "level", "text": "word", "tokens": "token"}[guess.kind]
        return guess._replace(reason=f"{guess.reason}; {counted(block.width, noun)} kept")
    if isinstance(block, blocks.Sentences):
        kept = counted(block.words.width, "word")
        return guess._replace(reason=f"{guess.reason}; {kept} kept, and embedded by {block.model}")
    if isinstance(block, blocks.Number) and block.log:
        return guess._replace(reason=f"{guess.reason}; skewed, so on a log scale")
    return guess


def _outliers_clause(found: Sequence[Outliers]) -> str:
    cells = sum(far.cells for far in found)
    if not cells:
        return ""
    return f"; {counted(cells, 'outlier')} clipped ({'such as ' if cells > 1 else ''}{found[0].value})"


def _degree_features(graph: Graph) -> np.ndarray:
    sources, targets = merged(graph.edges, graph.n_nodes, both_ways=not graph.directed)
    degrees = [np.log1p(np.bincount(ends, minlength=graph.n_nodes)) for ends in (targets, sources)]
    return np.column_stack([np.ones(graph.n_nodes), *degrees]).astype(np.float32)
