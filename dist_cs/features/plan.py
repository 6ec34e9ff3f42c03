"""From declared features to what the kernel follows, and from tables of events to the records that it reads."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.features.aggregates import AGGREGATES, VERDICT_COLUMNS
from dist_cs.features.declarations import ROWS, Feature, History
from dist_cs.features.encoding import category_key, folded
from dist_cs.features.formulas import ANY, Field, Stream, Trace, Tracer
from dist_cs.features.kernel.code import STREAM, TIME, Array, Code, Read, Write
from dist_cs.read.names import match
from dist_cs.read.timeline import Verdicts

SCORED, VERDICTS = Stream(ROWS), Stream(ROWS, "verdicts")
ALWAYS = -1e300
"""The time of the rows of a table that has none."""
_WIDTHS = {"programs": 7, "steps": 5, "blocks": 7, "writes": 4, "spaces": 2, "direct": 4}
_NO_KEY = (0.0, -1.0)  # the cells that a blank key is sent to, where nothing is first and nothing is written


class Events(NamedTuple):
    """Rows of one table, in any order."""

    times: Array
    links: Mapping[str, Array]
    """Each row's key under each link, or -1. All links of a kind number its keys alike, from 0 and in any way."""
    columns: pa.Table
    as_parents: Array | None = None
    """From when they are parents, unless that is from their `times` on."""

    def among(self, kept: Array) -> "Events":
        columns = self.columns.filter(kept) if self.columns.num_columns else self.columns
        return Events(self.times[kept], {name: keys[kept] for name, keys in self.links.items()}, columns)

    def verdicts(self, verdicts: Verdicts) -> "Events":
        """Return these verdicts on the rows, each as what it changes. A row's later verdict overturns its earlier."""
        by_row = np.argsort(verdicts.rows, kind="stable")
        again = verdicts.rows[by_row[1:]] == verdicts.rows[by_row[:-1]]
        changes = np.stack([np.ones(len(by_row), np.int8), verdicts.codes])
        changes[:, by_row[1:][again]] -= changes[:, by_row[:-1][again]]
        columns = pa.table([*changes, 1 - verdicts.codes, verdicts.codes], VERDICT_COLUMNS)
        return Events(verdicts.times, {name: keys[verdicts.rows] for name, keys in self.links.items()}, columns)


class HistoryPlan:
    """How the features of a history are computed.

    `supplied` are features that come with the rows, as columns of these names, and so are not read from the state.
    """

    def __init__(self, history: History, supplied: Mapping[str, Feature] | None = None) -> None:
        formulas = {name: aggregate.formula for name, aggregate in AGGREGATES.items()}
        tracer = Tracer(formulas, history.links, {feature: name for name, feature in (supplied or {}).items()})
        outputs = [tracer.row.feature(feature).register for feature in history.features.values()]
        self.history = history
        self.fields: dict[Stream, dict[Field, int]] = {one: tracer.fields.get(one, {}) for one in tracer.programs}
        """The streams that the features read, with the place of each field in their records."""
        self.width = 2 + max(map(len, self.fields.values()))
        self.read_by_events = list(tracer.read_by_events())
        """The features of a row from which what it leaves for later rows is made."""
        self.code = _code(tracer, outputs, history.faded)
        self.empty = np.array([*_NO_KEY, *(value for space in tracer.spaces.values() for value in space.empty)])
        """The cells of the keys with no events, with which those of every state begin."""
        self.of_rows = _registers([tracer.row], next(tracer.row_registers))
        self.of_events = _registers(tracer.programs.values(), next(tracer.event_registers))

    def listed(self, stream: Stream, times: Any, keys: Mapping[str, Any], column: Callable[[str], Any]) -> Array:
        """Do as `records` for events whose keys and typed columns are plain lists, with None for a gap."""
        records, alone = self.blank(stream, times), len(times) == 1
        for (kind, name, category), place in self.fields[stream].items():
            values = keys[name] if kind == "link" else column(name)
            if category is not None:
                values = [one if one is None else category_key(str(one)) == category for one in values]
            if alone:  # NumPy takes a number much faster than a list of one
                records[0, place] = values[0]
            else:
                records[:, place] = values
        return records

    def blank(self, stream: Stream, times: Array) -> Array:
        """Return records of a stream with these times, whose fields are still to be filled in."""
        records = np.zeros((len(times), self.width))
        # A parent holds from its own time on, while other events count only for strictly later rows.
        records[:, TIME] = np.nextafter(times, -np.inf) if stream.role == "parents" else times
        records[:, STREAM] = list(self.fields).index(stream)
        return records

    def records(self, stream: Stream, events: Events, chosen: Array | None = None) -> Array:
        """Return the records of some of a stream's events, or of all."""
        chosen = np.arange(len(events.times)) if chosen is None else chosen
        records, columns, spelt = self.blank(stream, events.times[chosen]), {}, {}
        for (kind, name, category), place in self.fields[stream].items():
            if kind == "link":
                keys = events.links[name][chosen]
                records[:, place] = np.where(keys < 0, np.nan, keys)
                continue
            if name not in columns:
                columns[name] = events.columns[match(name, events.columns.column_names)].take(chosen)
            column = columns[name]
            if category == ANY:
                column = pc.if_else(column.is_null(nan_is_null=True), None, False)
            elif category is not None:
                if name not in spelt:
                    spelt[name] = _spelt(column)
                values, places = spelt[name]
                column = pc.equal(values, category).take(places)
            records[:, place] = column.cast(pa.float64(), safe=False).to_numpy()
        return records


def _spelt(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Return a column's values as categories are spelt, and each cell's place among those."""
    values = column.filter(pc.invert(column.is_null(nan_is_null=True))).unique()
    return folded(pa.chunked_array([values.cast(pa.string())])), pc.index_in(column, values)


def _registers(programs: Iterable[Trace], count: int) -> Array:
    """Return one lane of registers, with the constants in place."""
    registers = np.zeros((count, 1))
    for program in programs:
        registers[list(program.constants.values()), 0] = list(program.constants)
    return registers


def _code(tracer: Tracer, outputs: list[int], faded: float) -> Code:
    rows: dict[str, list[tuple[int, ...]]] = {name: [] for name in _WIDTHS}
    steps, blocks, writes, rates = rows["steps"], rows["blocks"], rows["writes"], {0.0: 0}
    sizes = [len(space.empty) for space in tracer.spaces.values()]
    rows["spaces"] = list(zip(accumulate(sizes, initial=len(_NO_KEY)), sizes, strict=False))
    for stream, program in enumerate((tracer.row, *tracer.programs.values()), -1):
        first_read, first_block = len(steps), len(blocks)
        steps += _reads(program)
        first_op = len(steps)
        steps += [(op, register, *operands) for (op, *operands), register in program.operations.items()]
        claimed = [space for read, _, _, space in program.reads if read == Read.FIRST]
        fields = {register: place for (read, place, _, _), register in program.reads.items() if read == Read.FIELD}
        for block in program.blocks.values():
            first, space = len(writes), block.space.number
            for (kind, rate, register), cell in sorted(block.writes.items()):
                writes.append((kind, cell, register, rates.setdefault(rate, len(rates))))
            sums = sum(kind is Write.SUM for kind, _, _ in block.writes)
            blocks.append((*block.keys, space, block.clock, first, first + sums, len(writes)))
            claimed.append(space)
            if set(block.keys) <= fields.keys():
                rows["direct"].append((stream, space, *(fields[key] for key in block.keys)))
        cells = sum(sizes[space] for space in claimed)
        rows["programs"].append((first_read, first_op, len(steps), first_block, len(blocks), cells, len(claimed)))
    tables = {name: np.array(rows[name], np.uint32).reshape(-1, width) for name, width in _WIDTHS.items()}
    return Code(**tables, rates=np.array(list(rates)), outputs=np.array(outputs, np.uint32), faded=float(faded))


def _reads(program: Trace) -> Iterator[tuple[int, ...]]:
    """Yield a program's reads, with the cells of each key right after the step that finds it."""
    cells: dict[int, list[tuple[int, ...]]] = {}
    for (read, *operands), register in program.reads.items():
        if read == Read.CELL:
            cells.setdefault(operands[0], []).append((read, register, *operands))
    for (read, *operands), register in program.reads.items():
        if read == Read.FIND:
            yield from [(read, len(cells[register]), *operands), *cells[register]]
        elif read != Read.CELL:
            yield read, register, *operands
