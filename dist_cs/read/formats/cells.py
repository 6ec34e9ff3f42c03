"""Split delimited text into cells, a block of rows at a time. PyArrow is the only parser, for the header too.

There is one quoting rule. A cell that starts with a quotation mark ends at the next one that is not doubled, and only
spaces may stand between those marks and the separators. Any other mark is plain text. PyArrow accepts more than that,
and would let an open quote swallow the rows after it, so each block is held to the rule first.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.read import limits
from dist_cs.read.raw_table import Rows

QUOTED = '"(?:[^"]|"")*"'
Row = tuple[int, list[str]]  # the number of the line on which it starts, and its cells
Batch = tuple[pa.Table, Rows]  # rows of one width, and those numbers


@dataclass(frozen=True)
class TextBlock:
    """Whole rows that obey the quoting rule, in UTF-8."""

    file: str
    text: bytes
    separator: str
    lines: range

    def split(self, width: int) -> list[Batch]:
        """Return the rows of this width, and then those of each other width. Empty lines are no rows."""
        text = self._unpadded()
        table, others = self._parse(text, width)
        if not others and len(table) == len(self.lines):
            return [(table, self.lines)]
        widths = np.full(len(table) + len(others), width)
        widths[list(others)] = [count for count, _ in others.values()]
        texts = defaultdict(list)
        for count, row in others.values():
            texts[count].append(row)
        limits.check_columns(self.file, max(texts, default=0))
        tables = {width: table}
        for count, rows in texts.items():
            tables[count], _ = self._parse("\n".join([*rows, ""]).encode(), count)
        lines = self.lines.start + np.flatnonzero(np.fromiter(map(len, text.splitlines()), np.int64))
        if len(lines) > len(widths):  # some cells hold line breaks
            spans = np.ones(len(widths), np.int64)
            for count, table in tables.items():
                spans[widths == count] += sum(map(_breaks, table.columns))
            lines = lines[np.cumsum(spans) - spans]
        return [(table, lines[widths == count]) for count, table in tables.items()]

    def rows(self) -> list[Row]:
        return sorted(
            (int(line), cells)
            for table, lines in self.split(1)
            for line, *cells in zip(lines, *table.to_pydict().values(), strict=True)
        )

    def _unpadded(self) -> bytes:
        """Remove the spaces that would hide a cell's quotes from PyArrow, or that it would take for empty cells."""
        padding = "  " if self.separator == " " else rf'(^|[{self.separator}\r\n]) +"'
        if b" " in self.text and _holds(self.text, padding):
            return _replaced(self.text, rf" *({_cell(self.separator)}[{self.separator}\r\n])", r"\1")
        return self.text

    def _parse(self, text: bytes, width: int) -> tuple[pa.Table, dict[int, tuple[int, str]]]:
        """Return the rows of this width, and the width and text of each other row by its position."""
        names, others = [str(place) for place in range(width)], {}

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            others[row.number - 1] = row.actual_columns, row.text
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.scalar(text, pa.large_binary()).as_buffer()),  # a copy, for PyArrow's threads to free
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(text) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=self.separator, invalid_row_handler=set_aside),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
        return table, others


def blocks(file: str, pieces: Iterable[str], separator: str, line: int = 1) -> Iterator[TextBlock]:
    """Cut pieces of whole lines, of which the first is `line`, into blocks of whole rows."""
    cell = f" *{_cell(separator)}"
    rest = b""
    for piece in pieces:
        text = rest + (piece if piece.endswith(("\n", "\r")) else f"{piece}\n").encode()
        if separator == " " and _holds(text, r"\t|(^|[\r\n]) | [\r\n]"):
            text = _replaced(text.replace(b"\t", b" "), r"^ +| *([\r\n]) *", r"\1")
        rest = _replaced(text, rf"^(?:{cell}(?:[{separator}]{cell})*[\r\n])*", "") if b'"' in text else b""
        if text := text[: len(text) - len(rest)]:
            lines = range(line, line + _count_lines(text))
            line = lines.stop
            yield TextBlock(file, text, separator, lines)
        if len(rest) > limits.LINE:
            break
    if rest:
        raise InputError(
            f"{file} row {line}: a quotation mark is not closed, or text follows it. Put the whole cell in quotes, and "
            "double each quotation mark inside it."
        )


def _cell(separator: str) -> str:
    spaces = "" if separator == " " else " *"
    return rf'(?:{QUOTED}{spaces}|[^" {separator}\r\n][^{separator}\r\n]*|)'


def _holds(text: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(pa.scalar(text, pa.large_binary()), pattern).as_py())


def _replaced(text: bytes, pattern: str, replacement: str) -> bytes:
    return bytes(pc.replace_substring_regex(pa.scalar(text, pa.large_binary()), pattern, replacement).as_py())


def _count_lines(text: bytes) -> int:
    codes = np.frombuffer(text, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in text:
        ends |= (codes == ord("\r")) & ~np.append(ends[1:], False)
    return int(np.count_nonzero(ends))


def _breaks(cells: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
    """Count the further lines, other than empty ones, over which each cell runs."""
    return np.asarray(pc.count_substring_regex(cells, r"[\r\n]+"))
