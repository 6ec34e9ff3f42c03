"""The rows that are scored and their labels, read as the model's files were."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from dist_cs.decision.estimator import Estimator
from dist_cs.errors import InputError
from dist_cs.live.columns import ColumnReader, brief, each, faulty
from dist_cs.live.runs import Columns, Label
from dist_cs.messages import listed
from dist_cs.read import single_cells as cells
from dist_cs.read.clock import Clock, time_formats
from dist_cs.read.single_times import DateReader, in_microseconds
from dist_cs.read.time_columns import is_unix


class RowReader(ColumnReader):
    def __init__(self, model: Estimator, links: Sequence[str], features: Mapping[str, bool], needs_ids: bool) -> None:
        super().__init__(schema := model.schema_, links, features, _is_dated(model), needs_ids)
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

    @property
    def clock(self) -> Clock:
        """A model of format 2 may not say whether its times were dates. The rows then show it."""
        return Clock.of(self._met_dates if self.dated is None else self.dated, None, self.schema.clock_zone)

    def read_label(self, given: Any) -> tuple[Any, str, Label]:
        """Return a label's id as it was given and as text, and the label."""
        if not isinstance(given, Mapping):
            raise InputError(f'A label is an object with "id", "label" and perhaps "time", and not {brief(given)}.')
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
            raise faulty(str(column), given.get(column), error) from None

    def moment(self, value: Any, flag: str) -> float:
        """Read the value of a flag such as --from."""
        dated = not self._is_number(value) if self.dated is None else self.dated
        return replace(self.clock, dated=dated, order=self.schema.time_order).moment(value, flag, self.schema)

    def duration(self, value: Any, flag: str) -> float:
        text = f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value).strip()
        return Clock(text[-1:].isalpha() if self.dated is None else self.dated).duration(text, flag)

    def _read_labels(self, found: Columns) -> dict[int, list[Label]]:
        label, time = self.schema.label, self.schema.label_time
        times = found.pop(time, None) if time else None
        if label is None or label not in found:
            return {}
        codes, labels = each(self._label_codes, found.pop(label), label), {}

        def read(place: int) -> None:
            if (code := codes[place]) is not None and (code or not self.cases_alone):
                given = times[place] if times else None
                try:
                    labels[place] = [self._label(code, given)]
                except ValueError as error:
                    raise faulty(str(time), given, error) from None

        each(read, range(len(codes)))
        return labels

    def _label(self, code: int, time: Any) -> Label:
        if time is None:
            return Label(code)
        if self._is_number(time):
            return Label(code, cells.number(time, self.schema))
        seconds = self._label_times(time)
        return Label(code) if seconds is None else Label(code, in_microseconds(seconds), dated=True)


def _is_dated(model: Estimator) -> bool | None:
    if (span := model.decider_.profile.span) is not None:
        return span.dated
    delay = str(model.schema_.label_delay or 0).strip()
    return None if delay == "0" else delay[-1].isalpha()
