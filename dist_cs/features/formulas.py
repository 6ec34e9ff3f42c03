"""The language in which aggregates are written.

A formula is an ordinary function from a `Past` to a `Value`. It is run once, and computes nothing: each operation adds
a step to a `Trace`, unless the program has that step already. So features share whatever they have in common.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np

from dist_cs.features.declarations import OWN, ROWS, Feature, Path
from dist_cs.features.kernel.code import TIME, Op, Read, Write

ANY = ""
"""A category that no cell holds, since a blank is a gap."""
_FIRST_FIELD = 2  # of a record, after its time and its stream


class Stream(NamedTuple):
    """A kind of event. A table's row is an event at its time, and is a parent from just before then."""

    table: str
    role: Literal["events", "parents", "verdicts"] = "events"


class Field(NamedTuple):
    """One number in the record of an event."""

    kind: Literal["link", "column", "feature"]
    name: str
    category: str | None = None


@dataclass(frozen=True)
class Value:
    """A register of a program. Arithmetic on it, with others of that program or with numbers, is in float32."""

    program: Trace
    register: int

    def then(self, op: Op, *others: Value | float) -> Value:
        operands = (other if isinstance(other, Value) else self.program.number(other) for other in others)
        return self.program.step(op, self.register, *(operand.register for operand in operands))

    def __add__(self, other: Value | float) -> Value:
        return self.then(Op.ADD, other)

    def __sub__(self, other: Value | float) -> Value:
        return self.then(Op.SUBTRACT, other)

    def __mul__(self, other: Value | float) -> Value:
        return self.then(Op.MULTIPLY, other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.then(Op.DIVIDE, other)

    def __gt__(self, other: Value | float) -> Value:
        return self.then(Op.ABOVE, other)

    def at_most(self, bound: Value | float) -> Value:
        """A gap becomes the bound, as it does in `at_least`."""
        return self.then(Op.LEAST, bound)

    def at_least(self, bound: Value | float) -> Value:
        return self.then(Op.GREATEST, bound)

    def choose(self, if_true: Value | float, if_false: Value | float) -> Value:
        return self.then(Op.WHERE, if_true, if_false)

    @property
    def given(self) -> Value:
        """1 for a number, and 0 for a gap."""
        return self.then(Op.GIVEN)

    @property
    def or_zero(self) -> Value:
        return self.given.choose(self, 0)


@dataclass(eq=False)
class Space:
    """The cells that each key has, for the events of one table that hold it in one place."""

    number: int
    empty: list[float] = field(default_factory=lambda: [1.0, -1.0])
    """Their values before any event. The first two are the kernel's own."""

    def add(self, *values: float) -> int:
        self.empty += values
        return len(self.empty) - len(values)


@dataclass(eq=False)
class WriteBlock:
    """What the events of one stream write to the keys of one space."""

    space: Space
    keys: tuple[int, int]
    clock: int
    """The cell with the time to which the sums have faded."""
    writes: dict[tuple[Write, float, int], int] = field(default_factory=dict)
    """The cell of each kind, rate and register."""


class Trace:
    """The steps for a row that is scored, or for an event of one stream."""

    def __init__(self, tracer: Tracer, stream: Stream) -> None:
        self.tracer, self.stream = tracer, stream
        self.reads: dict[tuple[int, ...], int] = {}
        """The register of each, under its kind and its operands."""
        self.operations: dict[tuple[int, ...], int] = {}
        self.constants: dict[float, int] = {}
        self.blocks: dict[tuple[Path, ...], WriteBlock] = {}

    def step(self, op: Read | Op, a: int, b: int = 0, c: int = 0) -> Value:
        return self._register(self.operations if isinstance(op, Op) else self.reads, (op, a, b, c))

    def exact(self, number: float) -> Value:
        return self._register(self.constants, np.nan if np.isnan(number) else number)

    def number(self, number: float) -> Value:
        return self.exact(float(np.float32(number)))

    @property
    def time(self) -> Value:
        return self.step(Read.FIELD, TIME)

    def field(self, one: Field) -> Value:
        fields = self.tracer.fields.setdefault(self.stream, {})
        return self.step(Read.FIELD, fields.setdefault(one, _FIRST_FIELD + len(fields)))

    def column(self, name: str, category: str | None = None, typical: float | None = None) -> Value:
        """Return a column of the table, with NaN for a gap. The other arguments are those of a `Feature`."""
        value = self.field(Field("column", name, category))
        return value if typical is None else value.then(Op.LOG_SCALE, self.exact(typical))

    def keys(self, paths: tuple[Path, ...]) -> tuple[int, int]:
        """Return the registers of a pair of keys. A single key is taken twice."""
        return self._key(paths[0]).register, self._key(paths[-1]).register

    def feature(self, feature: Feature) -> Value:
        """Return a feature as of this row's or this event's own time."""
        if feature in self.tracer.supplied:
            return self.field(Field("feature", self.tracer.supplied[feature]))
        self.tracer.read.setdefault(self, {})[feature] = None
        return self.tracer.formulas[feature.aggregate](Past(self, feature, Stream(feature.table)))

    def first_with(self, paths: tuple[Path, ...]) -> Value:
        """Return 1 for the first event that holds these keys, and 0 for all others, even those of the same time."""
        paths = tuple(sorted(paths))
        return self.step(Read.FIRST, *self.keys(paths), self.tracer.space(self.stream.table, paths).number)

    def _register(self, known: dict[Any, int], key: object) -> Value:
        """The rows have registers of their own, while those of all streams are numbered together."""
        if key not in known:
            known[key] = next(self.tracer.row_registers if self is self.tracer.row else self.tracer.event_registers)
        return Value(self, known[key])

    def _key(self, path: Path) -> Value:
        if len(path) == 1:
            return self.field(Field("link", path[0]))
        parent = self.tracer.links[self.stream.table][path[0]]
        past = Past(self, Feature("parent", (path[:1],), ((OWN,),), parent), Stream(parent, "parents"))
        return past.last(past.event.field(Field("link", path[1])))


class Past:
    """The events of one stream that came strictly before a row, and that hold the keys which a feature names."""

    def __init__(self, row: Trace, feature: Feature, stream: Stream) -> None:
        self.row, self.feature = row, feature
        self.event = row.tracer.program(stream)
        """The program of each of those events. What is summed or compared must be a value of it."""

    def of(self, role: Literal["parents", "verdicts"]) -> Past:
        """Return the past of the same keys in another of the table's streams."""
        return Past(self.row, self.feature, Stream(self.feature.table, role))

    def count(self, scale: float | None = None) -> Value:
        return self.sum(self.event.number(1), scale)

    def sum(self, value: Value, scale: float | None = None) -> Value:
        if scale is None:
            return self._cell(Write.SUM, value, 0.0) * 1
        faded_to = self._read(self._block.clock)
        return self._cell(Write.SUM, value, 0.0, 1 / scale) * self.row.time.then(
            Op.FADING, faded_to, self.row.exact(1 / scale)
        )

    def least(self, value: Value) -> Value:
        """This and the next three pass over gaps, and are NaN until there has been a value."""
        return self._cell(Write.LEAST, value, np.nan)

    def greatest(self, value: Value) -> Value:
        return self._cell(Write.GREATEST, value, np.nan)

    def last(self, value: Value) -> Value:
        return self._cell(Write.LAST, value, np.nan)

    def latest(self, flag: Value) -> Value:
        """Return the time of the last event whose flag was set."""
        return self._cell(Write.LATEST, flag, np.nan)

    @property
    def _paths(self) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
        """The events' paths and the row's. A pair is in one order, whichever way round it was declared."""
        held, keys = zip(*sorted(zip(self.feature.held, self.feature.keys, strict=True)), strict=True)
        return held, keys

    @property
    def _block(self) -> WriteBlock:
        held, blocks = self._paths[0], self.event.blocks
        if held not in blocks:
            space = self.row.tracer.space(self.feature.table, held)
            blocks[held] = WriteBlock(space, self.event.keys(held), space.add(-np.inf))
        return blocks[held]

    def _cell(self, kind: Write, value: Value, empty: float, rate: float = 0.0) -> Value:
        assert value.program is self.event
        block, write = self._block, (kind, rate, value.register)
        if write not in block.writes:
            block.writes[write] = block.space.add(empty, -np.inf) if kind is Write.LAST else block.space.add(empty)
        return self._read(block.writes[write])

    def _read(self, cell: int) -> Value:
        start = self.row.step(Read.FIND, *self.row.keys(self._paths[1]), self._block.space.number)
        return self.row.step(Read.CELL, start.register, cell)


class Tracer:
    """Collects the programs, the fields and the cells that some formulas ask for."""

    def __init__(
        self,
        formulas: Mapping[str, Callable[[Past], Value]],
        links: Mapping[str, Mapping[str, str]],
        supplied: Mapping[Feature, str],
    ) -> None:
        self.formulas, self.links, self.supplied = formulas, links, supplied
        self.row = Trace(self, Stream(ROWS))
        self.programs = {Stream(ROWS): Trace(self, Stream(ROWS))}
        self.fields: dict[Stream, dict[Field, int]] = {}
        self.spaces: dict[tuple[str, tuple[Path, ...]], Space] = {}
        self.row_registers, self.event_registers = count(), count()
        self.read: dict[Trace, dict[Feature, None]] = {}
        """The features that each program has asked for."""

    def program(self, stream: Stream) -> Trace:
        return self.programs.setdefault(stream, Trace(self, stream))

    def space(self, table: str, held: tuple[Path, ...]) -> Space:
        return self.spaces.setdefault((table, held), Space(len(self.spaces)))

    def read_by_events(self) -> Collection[Feature]:
        """Return the features of rows from which what they write is made."""
        return self.read.get(self.programs[Stream(ROWS)], {})
