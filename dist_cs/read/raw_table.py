"""The cells of one file under their column names, before any column has a part or a type."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import listed
from dist_cs.read import limits
from dist_cs.read.columns import blank, is_text
from dist_cs.read.names import fold, match
from dist_cs.read.text import open_text
from dist_cs.store.location import Location

HEAD = 100  # rows in which the header is looked for
PERCENT = re.compile(r"%(\d+\b|(?![0-9A-F]{2}|[0-9a-f]{2}%))")  # KONECT's comments, but not an id such as %C3%A9

Rows = range | NDArray[np.int64]


@dataclass(frozen=True)
class Expected:
    """What the caller knows of a file before it is opened."""

    names: Sequence[str] = ()  # columns by which the header is recognised
    ids: pa.Array | None = None  # a first row that holds one of these is data
    edges: bool = False  # an edge list may be empty, may have any number of rows, and may have comments between them
    may_be_empty: bool = False
    encoding: str | None = None
    saved_encoding: bool = False  # whether that encoding is a saved model's, and was not named for this file
    decimal: str | None = None
    verbatim: Sequence[str] | None = None  # if given, any other column may be turned into numbers as it is read

    def has_id(self, cells: Sequence[str]) -> bool:
        if self.ids is None:
            return False
        return bool(pc.any(pc.is_in(self.ids.cast(pa.large_string()), pa.array(cells, pa.large_string()))).as_py())

    def is_comment(self, cells: Sequence[str]) -> bool:
        first = cells[0].lstrip(" ") if cells else ""
        marked = first.startswith("#") or (self.edges and PERCENT.match(first) is not None)
        return marked and first not in self._marked_ids

    @cached_property
    def _marked_ids(self) -> set[str]:
        if self.ids is None or not is_text(self.ids):
            return set()
        return set(self.ids.filter(pc.match_substring_regex(self.ids, "^[#%]")).to_pylist())

    def encoding_warnings(self, file: Location) -> list[str]:
        """Return what to say of a file that is not plain ASCII, and refuse one that a model's encoding would garble.

        An encoding such as cp1252 accepts UTF-8 silently, while its own letters are next to never valid UTF-8.
        """
        if not self.saved_encoding or (self.encoding or "utf-8").lower().startswith("utf"):
            return []
        try:
            with open_text(file) as text:
                deque(text, maxlen=0)
        except InputError:
            return [
                f"{file} was read in the encoding {self.encoding}, as the fit's files were. Confirm that with "
                f"--encoding {self.encoding}, or name another."
            ]
        raise InputError(
            f"{file} is UTF-8, but the fit's files were in the encoding {self.encoding}, which would garble it. Give "
            "--encoding utf-8."
        )


@dataclass
class RawTable:
    name: str  # as messages call it
    columns: dict[str, pa.ChunkedArray]
    rows: Rows  # each row's number, as an editor or a spreadsheet shows it
    header: bool = True
    unnamed: Sequence[str] = ()  # columns under an empty header cell
    warnings: list[str] = field(default_factory=list)
    decimal: str | None = None  # the decimal mark, if it was settled as the file was read
    symmetric: bool = False  # whether the format says that each edge is listed in both directions
    parts: Sequence[tuple[int, str]] = ()  # a folder's files, each with the number after which its rows are counted

    @classmethod
    def of(
        cls,
        name: str,
        names: Sequence[str],
        columns: Sequence[pa.ChunkedArray],
        rows: Rows,
        header: bool = True,
    ) -> RawTable:
        """Name the columns, leaving out those with neither a name nor a value."""
        limits.check_columns(name, len(names))
        names = [given.strip() for given in names]
        kept = [
            (given or f"column{place}", column, not given)
            for place, (given, column) in enumerate(zip(names, columns, strict=True), 1)
            if given or not pc.all(blank(column), min_count=0).as_py()
        ]
        repeated = [given for given, count in Counter(given for given, _, _ in kept).items() if count > 1]
        if repeated:
            raise InputError(f"{name} has more than one column named {listed(repeated)}. Rename or remove the extra.")
        unnamed = [given for given, _, nameless in kept if nameless and header]
        return cls(name, {given: column for given, column, _ in kept}, rows, header, unnamed)

    def __len__(self) -> int:
        return len(self.rows)

    def at(self, index: int) -> str:
        row = self.rows[index]
        start, name = self.parts[bisect_left(self.parts, (row,)) - 1] if self.parts else (0, self.name)
        return f"{name} row {row - start}"

    def beside(self, index: int) -> str:
        """Name a second row in a message that has already named the file."""
        return self.at(index).removeprefix(f"{self.name} ")

    def find(self, name: str) -> str | None:
        return match(name, self.columns)

    def require(self, name: str, remedy: str) -> str:
        found = self.find(name)
        if found is not None:
            return found
        has = f"Its columns are {listed(self.columns, 12)}"
        if not self.header and len(self):
            first = listed((column[0].as_py() for column in self.columns.values()), 4)
            has = f"Its first row ({first}) is not a header, so its columns are column1 to column{len(self.columns)}"
        raise InputError(" ".join([f'{self.name} has no column "{name}". {has}. {remedy}', *self.warnings]))

    def keep(self, mask: NDArray[np.bool_]) -> None:
        if not mask.all():
            self.rows = np.flatnonzero(mask) + self.rows.start if isinstance(self.rows, range) else self.rows[mask]
            for name, column in self.columns.items():
                self.columns[name] = column.filter(mask)

    def drop_blank_rows(self) -> None:
        empty = np.ones(len(self), bool)
        for column in self.columns.values():
            empty &= blank(column).to_numpy()
            if not empty.any():
                return
        self.keep(~empty)


@dataclass(frozen=True)
class Header:
    """Where the data starts among the first rows of a text file or a worksheet."""

    names: list[str]  # all empty if the file has no header
    start: int  # the index of the first row of data
    present: bool
    skipped: list[str]  # the rows above the header, other than blank ones and comments

    @classmethod
    def locate(cls, head: Sequence[Sequence[str]], expected: Expected) -> Header:
        """The header is the row that names the most expected columns.

        If none does, it is the first row, unless that holds a number or a known id.
        """
        rows = {index: [cell.strip() for cell in row] for index, row in enumerate(head) if "".join(row).strip()}
        body = [index for index, row in rows.items() if not expected.is_comment(row)]
        first = body[0] if body else len(head)
        wanted = {fold(name) for name in expected.names}
        seen = Counter(cell for row in rows.values() for cell in set(enumerate(row)))

        def names(index: int) -> list[str]:  # NumPy and others write the header as a comment
            row = rows[index]
            return row if index >= first else row[1:] if row[0] in ("#", "%") else [row[0].lstrip("# "), *row[1:]]

        def fit(index: int) -> tuple[int, int]:
            cells = names(index)
            if index < first and body and len(cells) != len(rows[first]):
                return 0, 0
            hits = {fold(cell) for place, cell in enumerate(cells) if index <= first or seen[place, cell] == 1} & wanted
            if index > first and len(hits) < 2 and (expected.edges or any(map(_is_number, cells))):
                return 0, 0  # data that happens to hold a column's name
            return len(hits), sum(map(bool, cells))

        best = max(rows, key=fit, default=None)
        if best is not None and fit(best)[0]:
            return cls(names(best), best + 1, True, [" ".join(rows[index]).strip() for index in body if index < best])
        if not body:
            return cls([], len(head), False, [])
        row = rows[first]
        by_place = wanted & {f"column{place}" for place in range(1, len(row) + 1)}
        if by_place or any(map(_is_number, row)) or expected.has_id(row):
            return cls([""] * len(row), first, False, [])
        return cls(row, first + 1, True, [])

    def raw(self, name: str, columns: Sequence[pa.ChunkedArray], rows: Rows) -> RawTable:
        raw = RawTable.of(name, self.names, columns, rows, self.present)
        raw.drop_blank_rows()
        if self.skipped:
            raw.warnings.append(f"{name}: the text above the header was skipped ({listed(self.skipped, 2)}).")
        return raw


def numbered_on(raws: Sequence[RawTable]) -> tuple[Rows, list[tuple[int, str]]]:
    """Return the `rows` and the `parts` of a raw table that holds these, one after another."""
    starts = list(accumulate((int(raw.rows[-1]) for raw in raws[:-1]), initial=0))
    parts = [
        (start + offset, name)
        for start, raw in zip(starts, raws, strict=True)
        for offset, name in raw.parts or [(0, raw.name)]
    ]
    return joined_rows([raw.rows for raw in raws], starts), parts


def joined_rows(parts: Sequence[Rows], starts: Sequence[int] | None = None) -> Rows:
    """Join runs of row numbers, each counted from its start. Numbers with no gap among them stay a range."""
    runs = [
        range(rows.start + start, rows.stop + start) if isinstance(rows, range) else rows + start
        for rows, start in zip(parts, [0] * len(parts) if starts is None else starts, strict=True)
    ]
    ranges = [run for run in runs if isinstance(run, range)]
    if len(ranges) == len(runs) and all(one.stop == other.start for one, other in pairwise(ranges)):
        return range(ranges[0].start, ranges[-1].stop) if ranges else range(0)
    return np.concatenate([np.arange(run.start, run.stop) if isinstance(run, range) else run for run in runs])


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
