"""A graph's feature columns, and what kind of values each holds."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import Guess, counted, quote_list, quoted
from graphwright.graph.graph import Graph
from graphwright.graph.splits import PART_NAMES
from graphwright.tables.cells import as_mask, as_text, distinct, fold, folded, holds_lists, is_missing, matches, sample
from graphwright.tables.dates import parse_dates
from graphwright.tables.names import Names
from graphwright.tables.numbers import Parsed, gap_words, holds_values, is_typed_number, parse_numbers, plain_numbers
from graphwright.tables.schema import Schema
from graphwright.tables.vectors import common_width, embedding_width, parse_vector

IGNORED, EMPTY = "ignored", "empty"  # what a guess says of a column that gives no features

# Saved models depend on these two patterns. Chinese and Japanese have no spaces, so a character is a word.
_WORD = re.compile(r"[^\W\u3040-\u30ff\u3400-\u9fff]+|[\u3040-\u30ff\u3400-\u9fff]")
_TOKEN_BREAK = re.compile(r"""[;|,]|(?<=['"])\s+(?=['"])""")


def split_words(cell: str) -> list[str]:
    """Return the words of free text."""
    return _WORD.findall(fold(cell))


def split_tokens(cell: str) -> list[str]:
    """Return the items of a list such as ``a; b c`` or ``['a', 'b c']``."""
    tokens = (token.strip().strip("[]{}'\" ") for token in _TOKEN_BREAK.split(fold(cell)))
    return [token for token in tokens if token]


@dataclass(frozen=True)
class Column:
    """A column's cells, with each way of reading them.

    Attributes:
        notation: its decimal mark or date order, if loading found one.
        given: the kind that the user named, if any.
        gaps: the words that stood for a missing number or date in training.
    """

    name: str
    cells: pd.Series
    notation: str | None = None
    given: str | None = None
    gaps: Collection[str] = ()

    @cached_property
    def text(self) -> pa.Array:
        """The cells as text."""
        return as_text(self.cells)

    @cached_property
    def _plain(self) -> np.ndarray | None:
        return plain_numbers(self.text, self.notation) if isinstance(self.cells.dtype, pd.StringDtype) else None

    @cached_property
    def _numbers(self) -> Parsed:
        if self._plain is not None:
            return Parsed(self._plain, np.zeros(len(self._plain), bool))
        return parse_numbers(self.cells, self.notation)

    @cached_property
    def _dates(self) -> Parsed:
        return parse_dates(self.cells, self.notation)

    def parsed(self, kind: str) -> Parsed:
        """Return the cells as a ``date`` or a ``number``. A word in ``gaps`` is missing, and not unreadable."""
        values, unreadable = self._dates if kind == "date" else self._numbers
        if self.gaps and unreadable.any():
            unreadable = unreadable & ~as_mask(pc.is_in(folded(self.text), pa.array(self.gaps, self.text.type)))
        return Parsed(values, unreadable)

    def numbers(self) -> np.ndarray:
        """Return the cells as numbers, NaN where missing."""
        return self._checked("number")

    def days(self) -> np.ndarray:
        """Return the cells as days since 1970, NaN where missing."""
        return self._checked("date")

    def levels(self) -> tuple[np.ndarray, list[str]]:
        """Return each cell's position among the distinct levels, and those levels."""
        return distinct(pc.replace_substring_regex(folded(self.text), r"^(-?\d+)[.,]0+$", r"\1"))

    def terms(self, kind: str) -> Iterator[list[str]]:
        """Yield each cell's words, or its tokens."""
        split = split_words if kind == "text" else split_tokens
        for start in range(0, len(self.text), 10_000):
            yield from map(split, self.text[start : start + 10_000].to_pylist())

    def vectors(self, width: int | None = None) -> np.ndarray:
        """Return ``(n_nodes, width)`` numbers, NaN where missing. The width defaults to the first cell's."""
        vectors = [parse_vector(cell) for cell in self.cells.array]
        if width is None:
            width = next((len(vector) for vector in vectors if vector is not None and len(vector)), 0)
        matrix = np.full((len(vectors), width), np.nan)
        for row, vector in enumerate(vectors):
            if vector is None or len(vector) not in (0, width):
                raise InputError(
                    f"Column {quoted(self.name)}, row {row + 1}: {quoted(self.cells.iloc[row])} is not a "
                    f"list of {counted(width, 'number')}. Correct it, or pass --ignore or another --kind."
                )
            if len(vector):
                matrix[row] = vector
        return matrix

    def guess(self) -> Guess:
        """Decide the column's kind from its cells alone."""
        return Guess(self.name, *((self.given, "as you set it") if self.given else self._guess()))

    @property
    def is_blank_with_a_kind(self) -> bool:
        """Whether it would be empty if its kind were not set."""
        return self.given not in (None, IGNORED) and self._guess()[0] == EMPTY

    def _guess(self) -> tuple[str, str]:
        if is_typed_number(self.cells):
            return self._guess_number()
        few = self if len(cells := sample(self.cells)) == len(self.cells) else Column(self.name, cells, self.notation)
        if few._plain is not None and ((few._plain > np.floor(few._plain)).any() or not _has_leading_zeros(few.text)):
            return self._guess_number()
        text = few.text.filter(pc.not_equal(few.text, ""))
        listing = len(text) > 0 and matches(text, r"(?s)\[.*\]").all()
        if listing or holds_lists(few.cells):
            if width := common_width(text.to_pylist() if listing else few.cells.dropna()):
                return "embedding", f"lists of {counted(width, 'number')}"
            if listing:
                return "tokens", "lists of items"
        lower = folded(text)
        if is_missing(lower).all():
            return EMPTY, "no values"
        if set(lower.unique().to_pylist()) <= PART_NAMES.keys():
            return IGNORED, "it holds a split; pass it to --split to use it"
        if holds_values(few.cells, few._numbers):
            digits = few.text.filter(~np.isnan(few._numbers.values))
            if _has_leading_zeros(digits) and matches(digits, r"\d+").all():
                return "category", "codes with leading zeros"
            if _mixes_letters(set(lower.unique().to_pylist())):
                return "category", "names"
            kind, reason = self._guess_number()
            return kind, reason + _gaps_clause(few.cells, few._numbers)
        if holds_values(few.cells, few._dates):
            return "date", "dates" + _gaps_clause(few.cells, few._dates)
        if width := embedding_width(text.filter(~is_missing(lower)).to_pylist()):
            return "embedding", f"lists of {counted(width, 'number')}"
        kind, reason = _guess_words(text.to_pylist())
        for other, parsed in (("number", few._numbers), ("date", few._dates)):
            if (~np.isnan(parsed.values) & matches(few.text, r".*\d.*")).sum() > len(text) / 2:
                flag = quoted(f"{self.name}={other}")
                return kind, f"{reason}, though most cells are {other}s: pass --kind {flag} to read them so"
        return kind, reason

    def _guess_number(self) -> tuple[str, str]:
        values = self._numbers.values
        blank = np.isnan(values)
        missing = f", {count:,} missing" if (count := np.count_nonzero(blank)) else ""
        if count == len(values):
            return EMPTY, "no values"
        low, high = np.nanmin(values), np.nanmax(values)
        if low >= 0 and high <= 1 and ((values == 0) | (values == 1) | blank).all():
            return "boolean", f"yes or no{missing}"
        return "number", f"from {low:.6g} to {high:.6g}{missing}"

    def _checked(self, kind: str) -> np.ndarray:
        """Let stray cells count as missing, as loading notes, but refuse a column of something else."""
        parsed = self.parsed(kind)
        strays = np.count_nonzero(parsed.unreadable)
        if strays > 2 and strays > np.count_nonzero(~np.isnan(parsed.values)) and not self._gaps_explain(kind):
            raise InputError(
                f"Column {quoted(self.name)} should hold {kind}s, but {strays:,} of its cells are like "
                f"{quoted(self.cells.iloc[int(parsed.unreadable.argmax())])}. "
                "Correct them, or train with --ignore or another --kind."
            )
        return parsed.values

    def _gaps_explain(self, kind: str) -> bool:
        few = Column(self.name, sample(self.cells), self.notation, gaps=self.gaps)
        return bool(gap_words(few.cells, few.parsed(kind)))


def _has_leading_zeros(text: pa.Array) -> bool:
    padded = text.filter(pc.and_(pc.starts_with(text, "0"), pc.ascii_is_decimal(text)))
    return (pc.max(pc.binary_length(padded)).as_py() or 0) > 1


def _mixes_letters(values: set[str]) -> bool:
    """Recognise codes such as N and F: each letter may mean no, but not in one column."""
    return bool(values & {"t", "f"}) and bool(values & {"y", "n"})


def _gaps_clause(cells: pd.Series, parsed: Parsed) -> str:
    words = gap_words(cells, parsed)
    return f"; {quote_list(words)} {'counts' if len(words) == 1 else 'count'} as missing" if words else ""


def _guess_words(cells: list[str]) -> tuple[str, str]:
    words = sum(len(split_words(cell)) for cell in cells)
    spaced = sum(len(cell.split()) if cell.isascii() else len(split_words(cell)) for cell in cells)
    tokens = [split_tokens(cell) for cell in cells]
    n_distinct = len(set(cells))
    if sum(len(row) > 1 for row in tokens) >= 0.2 * len(cells) and words <= 3 * sum(map(len, tokens)):
        return "tokens", "lists of items"
    if spaced >= 2 * len(cells) and n_distinct > min(len(cells) / 2, 200):
        return "text", f"about {counted(round(words / len(cells)), 'word')} a cell"
    return "category", "names"


def feature_columns(graph: Graph, exclude: Collection[str | None] = ()) -> Iterator[Column]:
    """Yield the columns of a graph whose features are a table, but for the excluded ones.

    A column that can be read two ways is an error here, since there is no earlier reading to go by.
    """
    names = Names(graph.features.columns, "the node table")
    excluded = {names.find(name) for name in ([exclude] if isinstance(exclude, str) else exclude)}
    schema = Schema.of(graph.reading)
    for name, problem in schema.unsettled.items():
        if name in graph.features and name not in excluded:
            raise InputError(problem)
    kept = (name for name in names.names if name not in excluded)
    return (Column(name, graph.features[name], schema.notation.get(name), schema.kinds.get(name)) for name in kept)
