"""CSV, TSV and plain edge lists."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quoted
from graphwright.tables.cells import in_one_piece
from graphwright.tables.grid import HEAD_ROWS, ROW_COUNT, Grid, count_known, find_start
from graphwright.tables.limits import check_limit
from graphwright.tables.notes import Notes

_SEPARATORS = ",;\t|"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_COMMENT = re.compile(r"[#%]+(?:\s|$)")
_END = "\x1a"  # a last line that only an unclosed quotation mark can hide
_MAY_NEED_TRIMMING = [bytes([code]) for code in b' \t\v\f\x1c\x1d\x1e\x1f"']
_BATCH = 50_000

Record = tuple[int, list[str]]


class RaggedRowsError(InputError):
    """A row has more cells than the table has columns."""


def read_delimited(
    data: bytes, name: str, known: Collection[str], header: int | None, given_separator: str | None, notes: Notes
) -> Grid:
    """Split a text file into cells.

    Args:
        data: from ``as_utf8``.
        known: keys of the column names that would mark a row as the header.
        header: the header's line, 0 for none, or ``None`` to look for it.
    """
    separator = _separator(data, name, known, header, given_separator)
    if separator == " ":
        data = data.replace(b"\t", b" ")
    start, width = _first_line(data, name, separator, known, header)
    check_limit("columns", width, name)
    *above, data = (data if data.endswith(b"\n") else data + b"\n").split(b"\n", start - 1)
    if above:
        notes.add(f"{name}: skipped {counted(len(above), 'line')} above the table.")
    if header != 0 and count_known(next(_records(data, name, separator, start), (0, []))[1], known):
        data = re.sub(rb"\A# +", b"", data)  # NumPy writes the header as a comment
    columns = _read_regular(data, separator, width)
    if columns is None:
        columns, lines = _read_irregular(data, name, separator, width, start, notes)
    else:
        lines = np.arange(len(columns[0])) + start
    return Grid(name=name, columns=columns, lines=lines, separator=separator, notes=notes)


def _separator(data: bytes, name: str, known: Collection[str], header: int | None, given: str | None) -> str:
    if given is not None:
        separator = _SEPARATOR_NAMES.get(given.lower(), given)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise InputError(f"--separator cannot be {quoted(given)}. Pass one character, tab or space.")
        return separator
    head = islice(io.BytesIO(data), max((header or 1) - 1, 0), None)
    lines = (line.decode().strip(" \n") for line in head)
    lines = (line for line in lines if line.strip() and not _COMMENT.match(line))
    sample = list(islice(lines, HEAD_ROWS))
    # The mark that sets a known column name apart is the separator, whatever the cells below hold.
    rows = {mark: [line.replace('"', "").split(mark) for line in sample[:10] if mark in line] for mark in _SEPARATORS}
    named = {mark: max((count_known(row, known) for row in rows[mark]), default=0) for mark in _SEPARATORS}
    bare = re.sub(r'"[^"]*"', "x", "\n".join(sample)).split("\n")
    candidates = [mark for mark in _SEPARATORS if named[mark] == max(named.values()) > 0] or [
        mark for mark in _SEPARATORS if 2 * sum(mark in line for line in bare) >= len(bare)
    ]
    if not candidates:
        uncommented = [line for line in bare if not line.startswith(("#", "%"))] or bare  # networkx writes #script.py
        return " " if all(" " in line or "\t" in line for line in uncommented) else ","
    if len(candidates) == 1:
        return candidates[0]
    import clevercsv  # slow to import, and seldom needed

    dialect = clevercsv.Detector().detect("\n".join(sample)[:20_000], delimiters=candidates)
    if dialect is None or not dialect.delimiter:
        marks = " or ".join(map(quoted, candidates))
        raise InputError(f"{name}: the cells could be separated by {marks}. Say which with --separator.")
    return dialect.delimiter


def _records(data: bytes, name: str, separator: str, first_line: int) -> Iterator[Record]:
    """Yield each row with the line on which it starts."""
    lines = (line.decode() for line in io.BytesIO(data))
    if separator == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                break
            yield line, [cell.strip() for cell in cells]
            line = first_line + reader.line_num
    except csv.Error:
        pass  # the cell outgrew the parser's limit, which has the same cause and remedy
    raise InputError(
        f"{name}, line {line}: a quotation mark is never closed, or a cell is longer than "
        f"{csv.field_size_limit():,} characters. Mend that cell, or save the table as Parquet."
    )


def _is_comment(cells: list[str], separator: str, width: int) -> bool:
    """Tell a comment from a row whose id is a hashtag, or a header that starts with a column called #."""
    if not cells or not cells[0].startswith(("#", "%", "```")):  # the last is around a table pasted from Markdown
        return False
    if len(cells) != width:
        return True
    return bool(_COMMENT.match(cells[0])) and (separator == " " or len(cells[0]) > 1)


def _first_line(data: bytes, name: str, separator: str, known: Collection[str], header: int | None) -> tuple[int, int]:
    """Return the line on which the table starts, and its number of columns."""
    if header is not None and not 0 <= header <= data.count(b"\n") + 1:
        raise InputError(f"{name} has no line {header}. Correct --node-header or --edge-header.")
    comments: list[Record] = []
    rows: list[Record] = []
    for line, cells in _records(data, name, separator, 1):
        if line >= (header or 0):
            comment = line != header and _is_comment(cells, separator, len(cells))
            (comments if comment else rows).append((line, cells))
        if len(rows) >= HEAD_ROWS and any(cells):
            break
    widths = Counter(len(cells) for _, cells in reversed(rows) if any(cells))
    if not widths:
        return (comments[-1][0] + 1 if comments else 1), 1
    usual = widths.most_common(1)[0][0]
    rows = [(line, cells) for line, cells in rows if line == header or not _is_comment(cells, separator, usual)]
    start, cells = rows[0 if header else find_start([cells for _, cells in rows], known)]
    if header is None and not count_known(cells, known):
        for line, comment_cells in comments:
            names = comment_cells[1:] if separator == " " else comment_cells
            if line == start - 1 and len(names) == len(cells) and count_known(names, known):
                return line, len(cells)
    return start, len(cells)


def _read_regular(data: bytes, separator: str, width: int) -> list[pa.Array] | None:
    """Read a file of one full row a line at Arrow's speed, or return ``None`` if it is not such a file."""
    if separator != " " and f'{separator} "'.encode() in data:
        return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != data.count(b"\n") or "\n" in table.columns[-1][-1].as_py():
        return None
    columns = [in_one_piece(column) for column in table.columns]
    if not data.isascii() or any(byte in data for byte in _MAY_NEED_TRIMMING if byte != separator.encode()):
        columns = list(map(pc.utf8_trim_whitespace, columns))
    return None if pc.any(pc.match_substring_regex(columns[0][1:], r"^[#%]+(\s|$)")).as_py() else columns


def _read_irregular(
    data: bytes, name: str, separator: str, width: int, start: int, notes: Notes
) -> tuple[list[pa.Array], np.ndarray]:
    """Read a file with comments, short rows or line breaks in cells."""
    chunks: list[list[pa.Array]] = [[pa.array([], pa.large_string())] for _ in range(width)]
    lines: list[int] = []
    oddities: dict[str, list[int]] = {}
    records = _records(data, name, separator, start)
    while batch := list(islice(records, _BATCH)):
        rows = []
        for line, cells in batch:
            if line > start and _is_comment(cells, separator, width):
                oddities.setdefault("skipped {} of comment", []).append(line)
                continue
            if any(cells[width:]):
                raise RaggedRowsError(
                    f"{name}, line {line}: {len(cells)} cells, but line {start} has {width}. Put quotation "
                    f"marks around cells that hold {quoted(separator)}, or pass --separator, --node-header "
                    "or --edge-header if the layout was misread."
                )
            if len(cells) < width and any(cells) and not ROW_COUNT.fullmatch(" ".join(cells)):
                oddities.setdefault("the last cells are missing from {}, and count as blank", []).append(line)
            if "\n" in "".join(cells):
                oddities.setdefault("a quoted cell runs over several lines in {}", []).append(line)
            rows.append(cells[:width] + [""] * (width - len(cells)))
            lines.append(line)
        for chunk, cells_of_column in zip(chunks, zip(*rows, strict=True), strict=False):
            chunk.append(pa.array(cells_of_column, pa.large_string()))
    for sentence, found in oddities.items():
        notes.add(f"{name}: {sentence.format(counted(len(found), 'row'))} (first at line {found[0]}).")
    return [pa.concat_arrays(chunk) for chunk in chunks], np.array(lines, np.int64)
