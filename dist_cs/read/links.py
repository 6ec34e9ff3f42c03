"""Columns whose shared values connect rows: a card, a device, a merchant."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.read import limits
from dist_cs.read.columns import is_text
from dist_cs.read.ids import id_column
from dist_cs.read.names import match
from dist_cs.read.raw_table import RawTable
from dist_cs.read.values import GAPS

Array = NDArray[Any]

RECENT = 4  # earlier rows of each link from which a timed row gets messages

BLANKS = [*GAPS, "NA", "N/A", "#N/A", "<NA>", "NAN", "NONE"]  # read as one value, these would tie strangers together
WHOLE = r"0|-?[1-9]\d{0,17}"


@dataclass(frozen=True, eq=False)
class Link:
    name: str  # of its column
    kind: str  # links of one kind share their values
    codes: NDArray[np.int32]  # each row's place among the values, or -1 for a blank
    values: pa.Array  # of the whole kind, sorted, so that their order does not depend on which rows there are

    def among(self, kept: NDArray[np.bool_]) -> Link:
        return replace(self, codes=self.codes[kept])


def link_names(options: Sequence[str]) -> list[str]:
    """Return every column that these values of --link may mean. A column's own name may hold an equals sign."""
    return [name for option in options for name in dict.fromkeys([option, option.rpartition("=")[0] or option])]


def read_links(raw: RawTable, options: Sequence[str]) -> tuple[Link, ...]:
    """Read the columns that the values of --link name, each COL or COL=KIND."""
    if len(options) > limits.LINKS:
        raise InputError(f"--link was given {len(options)} times, and the limit is {limits.LINKS}. Keep the best.")
    kinds: dict[str, str] = {}
    for option in options:
        name, _, kind = (option, "", "") if raw.find(option) or "=" not in option else option.rpartition("=")
        found = raw.require(name, "Check --link.")
        if found in kinds:
            raise InputError(f'--link names column "{found}" twice. Give it once.')
        kind = kind.strip() or found
        kinds[found] = match(kind, set(kinds.values())) or kind
    links = {}
    for kind in dict.fromkeys(kinds.values()):
        columns = {name: _values(raw, name) for name in kinds if kinds[name] == kind}
        common = pa.large_string() if any(map(is_text, columns.values())) else pa.int64()
        columns = {name: column.cast(common) for name, column in columns.items()}
        chunks = [chunk for column in columns.values() for chunk in column.chunks]
        values = pa.chunked_array(chunks, common).unique().drop_null().sort()
        for name, column in columns.items():
            links[name] = Link(name, kind, pc.index_in(column, values).fill_null(-1).to_numpy(), values)
    return tuple(links[name] for name in kinds)


@dataclass(frozen=True)
class LinkFacts:
    name: str
    kind: str
    given: int  # rows that have a value
    values: int  # different ones
    shared: bool  # whether any of those is held again, in any role
    example: str | int | None

    @classmethod
    def of(cls, name: str, kind: str, held: Array, holders: Array, values: pa.Array) -> LinkFacts:
        """`held` has the code of each cell that is not blank, and `holders` counts each code in all the roles."""
        own = np.flatnonzero(np.bincount(held))
        example = values[own[0]].as_py() if len(own) else None
        return cls(name, kind, len(held), len(own), bool((holders[own] > 1).any()), example)

    def check(self, rows: int) -> None:
        """Refuse a link from which a fit could learn nothing."""
        if not self.given:
            fault = "is blank in every row, so it connects nothing"
        elif self.given == rows and self.values == 1:
            fault = f"holds {shown(self.example)} in every row, so it tells no rows apart"
        elif not self.shared:
            fault = "has another value in every row, so it connects nothing. If it names the rows, give it as --id"
        else:
            return
        raise InputError(f'The link "{self.name}" {fault}. Leave it out of --link, and --drop it.')


def check_links(links: Sequence[Link]) -> None:
    for link in links:
        held, holders = link.codes[link.codes >= 0], holder_counts(links, link.kind)
        LinkFacts.of(link.name, link.kind, held, holders, link.values).check(len(link.codes))


def holder_counts(links: Sequence[Link], kind: str) -> Array:
    """Count the rows that hold each value of a kind, once for each role."""
    alike = [link for link in links if link.kind == kind]
    return np.sum([np.bincount(link.codes[link.codes >= 0], minlength=len(link.values)) for link in alike], axis=0)


def recent_holders(value: Array, row: Array, times: Array) -> tuple[Array, Array]:
    """Pair each entry with the last few different rows that held its value earlier. Return those, and its place.

    The entries are in order of time, and those of one row are together.
    """
    order = np.argsort(value, kind="stable")
    value, row, times = value[order], row[order], times[order]
    new_value = np.diff(value, prepend=-1) != 0
    new_time, new_row = (new_value | (np.diff(column, prepend=column[:1]) != 0) for column in (times, row))
    holders, place = row[new_row], np.cumsum(new_row) - 1
    first, end = (np.maximum.accumulate(np.where(new, place, 0)) for new in (new_value, new_time))
    steps = [(back, np.flatnonzero(end - back >= first)) for back in range(1, RECENT + 1)]
    earlier = np.concatenate([holders[end[some] - back] for back, some in steps])
    return earlier, np.concatenate([order[some] for _, some in steps])


def _values(raw: RawTable, name: str) -> pa.ChunkedArray:
    """Return a column as integers or text, with null for a blank."""
    if pa.types.is_null(raw.columns[name].type):
        return raw.columns[name].cast(pa.int64())
    column = id_column(raw, name)
    if pa.types.is_signed_integer(column.type):
        return column
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    text = pc.if_else(pc.is_in(pc.ascii_upper(text), pa.array(BLANKS, text.type)), pa.scalar(None, text.type), text)
    # Whole numbers mean the same in every format, even as pandas writes a column of them that has gaps.
    if pc.any(pc.ends_with(text, ".0")).as_py():
        text = pc.replace_substring_regex(text, rf"^({WHOLE})\.0$", r"\1")
    if all(pc.all(pc.match_substring_regex(part, f"^({WHOLE})$"), min_count=0).as_py() for part in (text[:100], text)):
        return text.cast(pa.int64())
    return text
