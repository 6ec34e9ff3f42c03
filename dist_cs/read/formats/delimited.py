"""CSV, TSV and space-separated text into a raw table."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import counted, shown
from dist_cs.read import limits
from dist_cs.read.columns import blank
from dist_cs.read.formats.cells import Batch, Row, TextBlock, blocks
from dist_cs.read.formats.separator import PREAMBLE, find_separator
from dist_cs.read.names import fold
from dist_cs.read.raw_table import HEAD, Expected, Header, RawTable, Rows, joined_rows
from dist_cs.read.text import each_line, open_text, pieces
from dist_cs.read.values import SAMPLE, decimal_mark, plain_numbers
from dist_cs.store.location import Location

HEAD_CELLS = 200_000  # in a very wide file, the header is looked for in fewer rows
PIECE = limits.LINE  # characters in a block, twice over, and more for each further 16 columns
AHEAD = 4  # blocks that are split while the next is read
TAG = re.compile(r"[#%][^\s#%]")  # a first cell that may be an id, such as a hashtag
MARKED = re.compile(r"[-+]?(\d+(\.\d{3})*,|\d*\.)\d+")  # a number that may have a decimal mark
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


def read_delimited(file: Location, expected: Expected) -> RawTable:
    separator = find_separator(file, expected)
    head = _head(file, expected, separator)
    header = Header.locate([row for _, row in head], expected)
    if header.start >= len(head):
        return header.raw(str(file), [pa.chunked_array([], pa.string()) for _ in header.names], range(0))
    raw = _Body(file, expected, separator, header, head[header.start][0]).raw()
    if separator == ";" and not expected.decimal:
        raw.warnings += _doubtful_points(file, head[header.start :])
    return raw


def _head(file: Location, expected: Expected, separator: str) -> list[Row]:
    """Return the first rows, with the comments among them."""
    head, count = [], 0
    with open_text(file, expected.encoding) as text:
        for block in blocks(str(file), _joined(each_line(file, text), HEAD // 4), separator):
            for line, row in block.rows():
                if line > PREAMBLE and not count:
                    raise InputError(f"{file} has no data in its first {PREAMBLE:,} lines. Delete those lines.")
                if "".join(row).strip():
                    head.append((line, row))
                    count += 0 if expected.is_comment(row) else 1
                if count == HEAD or (count > 1 and (count * len(row) > HEAD_CELLS or line > PREAMBLE)):
                    return head
    return head


@dataclass
class _Body:
    """The rows below the header."""

    file: Location
    expected: Expected
    separator: str
    header: Header
    first: int  # the line on which they start
    ascii: bool = True
    tags: dict[int, str] = field(default_factory=dict)  # the line and the mark of each comment that looks like data

    def raw(self) -> RawTable:
        """Read all columns. A feature that holds plain numbers is never held whole as text."""
        chunks: list[list[pa.Array]] = [[] for _ in self.header.names]
        lines: list[Rows] = []
        numeric: set[int] = set()
        late, mark, count = [], None, 0
        for table, rows in self._batches():
            if not lines:
                numeric, mark = self._numeric(table)
            for place, column in enumerate(table.columns):
                if place in numeric and (column := plain_numbers(column)) is None:
                    numeric.remove(place)
                    late.append(place)
                if place not in late:
                    chunks[place] += column.chunks
            lines.append(rows)
            count += len(rows)
            if not self.expected.edges:
                limits.check_rows(str(self.file), count)
        if late:  # numbers at first, and then not
            again = pa.concat_tables(table.select(late) for table, _ in self._batches())
            for place, column in zip(late, again.columns, strict=True):
                chunks[place] = column.chunks
        columns = [pa.chunked_array(column, None if column else pa.string()) for column in chunks]
        raw = self.header.raw(str(self.file), columns, joined_rows(lines))
        raw.decimal = mark
        if not self.ascii:
            raw.warnings += self.expected.encoding_warnings(self.file)
        if line := min(self.tags, default=None):
            raw.warnings.append(
                f"{self.file} row {line} starts with {self.tags[line]} and was skipped as a comment, though it looks "
                f"like data ({counted(len(self.tags), 'such row')} in all). If ids start so, list them in a node file "
                "with a header."
            )
        return raw

    def _numeric(self, table: pa.Table) -> tuple[set[int], str | None]:
        """Return the features that start with plain numbers, and the decimal mark."""
        if self.expected.verbatim is None or not self.header.present:
            return set(), None
        verbatim = {"", *map(fold, self.expected.verbatim)}
        places = [place for place, name in enumerate(self.header.names) if fold(name) not in verbatim]
        mark = self.expected.decimal or decimal_mark(table[place][:SAMPLE] for place in places)
        return {place for place in places if mark != "," and plain_numbers(table[place]) is not None}, mark

    def _batches(self) -> Iterator[Batch]:
        with open_text(self.file, self.expected.encoding) as text, ThreadPoolExecutor(AHEAD) as pool:
            deque(islice(text, self.first - 1), maxlen=0)
            joined = _joined(pieces(self.file, text, PIECE), min(32, 2 + len(self.header.names) // 16))
            waiting: deque[Future[Batch]] = deque()
            for block in blocks(str(self.file), joined, self.separator, self.first):
                self.ascii = self.ascii and block.text.isascii()
                waiting.append(pool.submit(self._split, block))
                if len(waiting) > min(AHEAD, pa.cpu_count()):
                    yield waiting.popleft().result()
            yield from (batch.result() for batch in waiting)

    def _split(self, block: TextBlock) -> Batch:
        """Return a block's rows of data, all of the header's width."""
        batches = block.split(len(self.header.names))
        if (self.expected.edges or not self.header.present) and (b"#" in block.text or b"%" in block.text):
            batches = [self._without_comments(*batch) for batch in batches]
        if len(batches) == 1:
            return batches[0]
        others = sorted((_without_blanks(*batch) for batch in batches[1:]), key=lambda batch: list(batch[1][:1]))
        table = pa.concat_tables([batches[0][0], *(self._fitted(*batch) for batch in others)])
        lines = np.concatenate([batches[0][1], *(lines for _, lines in others)])
        return table.take(np.argsort(lines)), np.sort(lines)

    def _without_comments(self, table: pa.Table, lines: Rows) -> Batch:
        first = table[0]
        starts = first.filter(pc.match_substring_regex(first, "^ *[#%]")).unique().to_pylist()
        marks = [cell for cell in starts if self.expected.is_comment([cell])]
        if table.num_columns == len(self.header.names):
            tags = pc.is_in(first, pa.array(filter(TAG.match, marks), pa.string())).to_numpy()
            self.tags.update({lines[row]: first[row].as_py()[0] for row in np.flatnonzero(tags)})
        kept = ~pc.is_in(first, pa.array(marks, pa.string())).to_numpy()
        return table.filter(kept), np.asarray(lines, np.int64)[kept]

    def _fitted(self, table: pa.Table, lines: Rows) -> pa.Table:
        """Give rows the header's width. They may lack the last cells that have no name, or have more blank ones."""
        names, width = self.header.names, len(self.header.names)
        fewest = max((place for place, name in enumerate(names, 1) if name), default=width)
        faults = _filled(table.columns[width:], len(table)) | (table.num_columns < fewest)
        if faults.any():
            row = int(faults.argmax())
            cells = [column[row].as_py() for column in table.columns]
            raise InputError(
                f"{self.file} row {lines[row]} has {counted(len(cells), 'cell')} where the "
                f"{'header' if self.header.present else 'first row'} has {fewest}: "
                f"{shown(self.separator.join(cells))}. Complete or delete the row, and put quotes around a cell that "
                "holds the separator."
            )
        columns = [*table.columns, *[pa.repeat("", len(table))] * width][:width]
        return pa.table(columns, [str(place) for place in range(width)])


def _joined(texts: Iterator[str], count: int) -> Iterator[str]:
    while text := "".join(islice(texts, count)):
        yield text


def _without_blanks(table: pa.Table, lines: Rows) -> Batch:
    kept = _filled(table.columns, len(table))
    return table.filter(kept), np.asarray(lines, np.int64)[kept]


def _filled(columns: Sequence[pa.ChunkedArray], rows: int) -> NDArray[np.bool_]:
    """Return whether each row has a value in any of these columns."""
    filled = np.zeros(rows, bool)
    for column in columns:
        filled |= ~blank(column).to_numpy()
    return filled


def _doubtful_points(file: Location, head: list[Row]) -> list[str]:
    """Semicolons are usual where a point marks thousands, so a cell such as 1.234 needs another to settle it."""
    marked = [(line, cell) for line, row in head for cell in row if MARKED.fullmatch(cell)]
    if not marked or not all(THOUSANDS.fullmatch(cell) for _, cell in marked):
        return []
    return [
        f"{file} row {marked[0][0]}: the point in {shown(marked[0][1])} may mark decimals or thousands. Unless another "
        'cell shows otherwise, it is read as a decimal point. Settle it with --decimal "." or --decimal ",".'
    ]
