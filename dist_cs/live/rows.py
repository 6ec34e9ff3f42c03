"""One row or one label, given as a mapping, read as the model's files were."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson

from dist_cs.decision.estimator import Estimator
from dist_cs.errors import InputError
from dist_cs.messages import listed, shown
from dist_cs.read import single_cells as cells
from dist_cs.read import spellings
from dist_cs.read.clock import Clock, time_formats
from dist_cs.read.names import fold, match
from dist_cs.read.single_times import DateReader
from dist_cs.read.time_columns import is_unix
from dist_cs.read.zones import DAY

DEEPEST = 8  # levels of lists and objects in a column that the model does not read
_FLOAT32 = 2.0**-24

Cell = Callable[[Any], Any]


class Label(NamedTuple):
    code: int
    time: float | None = None
    """With None, one that came with its row counts from the model's delay on."""
    dated: bool = False
    """Whether the time was written as a date, and so may stand for a whole day."""


@dataclass(slots=True)
class Row:
    id: Any
    """As it was given."""
    name: str | None
    """The id as text."""
    time: float | None
    cells: dict[str, Any]
    """The other columns. Those that the model reads are typed, and have the model's names."""
    labels: Sequence[Label] = ()
    logged: bytes = b""
    """The cells as the log holds them."""


class RowReader:
    """Types what a model reads of a row. `links` are the names of its links, and `features` those of its columns."""

    def __init__(self, model: Estimator, links: Sequence[str], features: Mapping[str, bool], needs_ids: bool) -> None:
        schema = self.schema = model.schema_
        self.links, self.needs_ids, self.id = list(links), needs_ids, schema.id or "id"
        self.columns: dict[str, Cell] = {name: partial(self._link, trusted=self._trusts(name)) for name in links}
        self.dates = {name: self._date_reader(name) for name in features if match(name, schema.dates)}
        for name, text in features.items():
            self.columns[name] = cells.category if text else partial(cells.number, schema=schema)
        self.columns |= {name: partial(_days, reader) for name, reader in self.dates.items()}
        self.texts = [name for name, text in features.items() if text]

        self.dated, self._met_dates = _is_dated(model), False
        self._times = [
            DateReader(schema, time_formats(name, schema), schema.time_order, schema.clock_zone)
            for name in schema.time_columns
        ]
        name, unix = schema.label_time or "", is_unix(schema.time or "", schema)
        basis = None if unix or is_unix(name, schema) else schema.clock_zone
        order = schema.label_time_order or schema.time_order
        formats = [*time_formats(name, schema), *(time_formats(schema.time or "", schema) if unix else ())]
        self._label_times = DateReader(schema, formats, order, basis, loose_dates=True, fold=1)
        other, costly = sorted(model.classes_.tolist(), key=lambda one: one == model.costly_class_)
        self.classes = other, costly
        self._label_codes = cells.LabelCodes(self.classes, schema)
        # Where a list of cases came as a column with no blanks, its other rows were not cleared.
        self.cases_alone = schema.positives_only and model.decider_.profile.costly_share in (None, 1)
        self._roles = [self.id, *schema.time_columns, *filter(None, (schema.label, schema.label_time))]
        self._checks_ids = not self._trusts(self.id)
        self._needed = {*self.columns, *schema.time_columns, *([self.id] if needs_ids else ())}
        self._known = {*self._needed, *self._roles}

    @property
    def clock(self) -> Clock:
        """A model of format 2 may not say whether its times were dates. The rows then show it."""
        return Clock.of(self._met_dates if self.dated is None else self.dated, None, self.schema.clock_zone)

    def read(self, given: Any) -> Row:
        if type(given) is not dict and not hasattr(given, "keys"):
            raise InputError(f"A row is an object of columns and their values, and not {_brief(given)}.")
        found = dict(given)
        if not found.keys() >= self._needed or not found.keys() <= self._known:
            self._tidy(found)
        schema, id, column, value = self.schema, found.pop(self.id, None), self.id, None
        try:
            value = id
            name = None if id is None and not self.needs_ids else cells.id_name(id)
            if self._checks_ids:
                cells.refuse_rounded(name)
            for column, typed in self.columns.items():
                found[column] = typed(value := found[column])
            time = self._time([found.pop(column) for column in schema.time_columns]) if self._times else None
            column = schema.label or ""
            code = self._label_codes(value := found.pop(column)) if column in found else None
            column = schema.label_time or ""
            value = found.pop(column, None)
            labels = () if code is None or (self.cases_alone and not code) else (self._label(code, value),)
        except InputError:
            raise
        except ValueError as error:
            raise _faulty(column, value, error) from None
        return Row(id, name, time, found, labels, as_logged(found))

    def read_label(self, given: Any) -> tuple[Any, str, Label]:
        """Return a label's id as it was given and as text, and the label."""
        if not isinstance(given, Mapping):
            raise InputError(f'A label is an object with "id", "label" and perhaps "time", and not {_brief(given)}.')
        own = {"id": self.id, "label": self.schema.label, "time": self.schema.label_time}
        names = {role: role if role in given or name not in given else name for role, name in own.items()}
        if unknown := given.keys() - names.values():
            raise InputError(f'A label has "id", "label" and perhaps "time", but this one has {listed(unknown)}.')
        column = names["id"]
        try:
            name = cells.id_name(given.get(column))
            if (code := self._label_codes(given.get(column := names["label"]))) is None:
                raise ValueError("is no label. Give one of the model's classes")
            return given[names["id"]], name, self._label(code, given.get(column := names["time"]))
        except ValueError as error:
            raise _faulty(str(column), given.get(column), error) from None

    def reread(self, logged: str | bytes, faults: Counter[str] | None = None) -> dict[str, Any]:
        """Type the cells of a logged row, which may have come under another model. What cannot be read is a gap."""
        found = orjson.loads(logged)
        for column, typed in self.columns.items():
            try:
                value = found[column if column in found else match(column, found)]
                found[column] = value if column in self.dates and type(value) is dict else typed(value)
            except (KeyError, ValueError):
                found[column] = None
                if faults is not None:
                    faults[column] += 1
        return found

    def difference(self, row: Row, time: float | None, other: Mapping[str, Any]) -> str | None:
        """Name a column that the model reads, and in which a row differs from another."""
        if row.time != time:
            return self.schema.time
        for column in self.columns:
            own, theirs = row.cells[column], other[column]
            if own != theirs and not _alike(own, theirs, column in self.texts):
                return column
        return None

    def moment(self, value: Any, flag: str) -> float:
        """Read the value of a flag such as --from."""
        dated = not self._is_number(value) if self.dated is None else self.dated
        return replace(self.clock, dated=dated, order=self.schema.time_order).moment(value, flag, self.schema)

    def duration(self, value: Any, flag: str) -> float:
        text = f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value).strip()
        return Clock(text[-1:].isalpha() if self.dated is None else self.dated).duration(text, flag)

    def _time(self, values: list[Any]) -> float:
        place = 0
        try:
            if self._is_number(values[0]):
                time = cells.number(values[0], self.schema)
            elif (written := self._times[0].written(values[0])) is None:
                time = None
            else:
                if len(values) > 1:
                    if written[0] % DAY:
                        raise ValueError("has a time of day already, to which the next column's would be added")
                    seconds, zone = self._times[place := 1].time_of_day(values[1])
                    written = written[0] + seconds, zone
                time, self._met_dates = _in_microseconds(self._times[0].in_zone(*written)), True
            if time is None:
                raise ValueError("is blank, where a time is needed")
        except ValueError as error:
            raise _faulty(self.schema.time_columns[place], values[place], error) from None
        return time

    def _label(self, code: int, time: Any) -> Label:
        if time is None:
            return Label(code)
        if self._is_number(time):
            return Label(code, cells.number(time, self.schema))
        seconds = self._label_times(time)
        return Label(code) if seconds is None else Label(code, _in_microseconds(seconds), dated=True)

    def _is_number(self, time: Any) -> bool:
        if isinstance(time, bool):
            raise ValueError("is not a time")
        if self.dated is not None:
            return not self.dated
        value = cells.plain(time)
        return not isinstance(value, date) and not any(mark in str(value)[1:] for mark in "-/: ")

    def _tidy(self, found: dict[Any, Any]) -> None:
        """Give the columns the model's names, as a file's header is matched, and refuse what is missing."""
        if not all(type(name) is str for name in found):
            raise InputError("The names of a row's columns must be text.")
        for name in self._known - found.keys():
            if (spelt := match(name, found)) is not None and spelt not in self._needed:
                found[name] = found.pop(spelt)
        if missing := sorted(self._needed - found.keys()):
            hint = "Timed rows need ids, so that each counts once" if self.id in missing else "A gap is written as null"
            raise InputError(f"The row lacks the column {listed(missing)}. {hint}.", column=missing[0])
        for name, value in found.items():
            if name not in self._needed and _depth(value, DEEPEST) > DEEPEST:
                raise InputError(f"Column {shown(name)} is nested more than {DEEPEST} levels deep.", column=name)

    def _trusts(self, column: str) -> bool:
        return self.schema.lenient or (bool(self.schema.trust) and self.schema.trusts(column))

    def _date_reader(self, name: str) -> DateReader:
        schema = self.schema
        place = schema.dates.index(match(name, schema.dates) or name)
        order, basis = ("".join(some[place : place + 1]) for some in (schema.date_orders, schema.date_zones))
        general = [one for one in spellings.formats_for("", schema.date_format) if one not in spellings.UNIX]
        formats = spellings.formats_for(name, schema.date_format) or general
        return DateReader(schema, formats, order, basis or None, loose_dates=True)

    @staticmethod
    def _link(value: Any, trusted: bool) -> str | None:
        name = cells.link_name(value)
        if not trusted:
            cells.refuse_rounded(name)
        return name


def as_logged(found: Mapping[str, Any]) -> bytes:
    try:
        return orjson.dumps(found, _for_json)
    except TypeError as error:
        raise InputError(f"The row holds something that JSON cannot: {error}.") from None


def days_of(cell: dict[str, float] | None) -> float | None:
    """A column of dates is held as {"days": since 1970}, which a later model cannot take for a plain number."""
    return None if cell is None else cell["days"]


def _days(reader: DateReader, value: Any) -> dict[str, float] | None:
    return None if (seconds := reader(value)) is None else {"days": seconds / DAY}


def _for_json(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray) else cells.plain(value)
    return value.isoformat() if isinstance(value, date) else value


def _is_dated(model: Estimator) -> bool | None:
    if (span := model.decider_.profile.span) is not None:
        return span.dated
    delay = str(model.schema_.label_delay or 0).strip()
    return None if delay == "0" else delay[-1].isalpha()


def _in_microseconds(seconds: float) -> float:
    """Round as `np.round(seconds, 6)` does."""
    return round(seconds * 1e6) / 1e6


def _alike(one: Any, other: Any, text: bool) -> bool:
    """A category may come in another case or as a number, and a number from a file that holds it as a float32."""
    if one is None or other is None:
        return False
    if isinstance(one, dict):
        return bool(abs(one["days"] - other["days"]) < 1e-10)
    if not text:
        return isinstance(one, float) and math.isclose(one, other, rel_tol=_FLOAT32)
    return fold(str(one)).removesuffix(".0") == fold(str(other)).removesuffix(".0")


def _depth(value: Any, most: int) -> int:
    if not isinstance(value, dict | list | tuple):
        return 0
    inner = value.values() if isinstance(value, dict) else value
    return 1 + (max((_depth(one, most - 1) for one in inner), default=0) if most else 0)


def _brief(value: Any) -> str:
    """Quote a value, unless writing it out could be much work."""
    if isinstance(value, dict | list | tuple):
        return "an object" if isinstance(value, dict) else "a list"
    return (
        "null" if value is None else "a huge number" if isinstance(value, int) and abs(value) > 1e99 else shown(value)
    )


def _faulty(column: str, value: Any, error: ValueError) -> InputError:
    subject = "the value" if isinstance(value, dict | list | tuple) else _brief(value)
    return InputError(f"In column {shown(column)}, {subject} {error}.", column=column)
