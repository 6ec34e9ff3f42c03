"""The reasons for one row's score, from its inputs alone, so that they need no other row."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

import numpy as np

from dist_cs.decision.reasons import beside_usual, typical_row
from dist_cs.features.aggregates import describe
from dist_cs.features.descriptions import Description
from dist_cs.features.kernel.code import Array
from dist_cs.live.model import RowModel
from dist_cs.live.rows import Row, days_of

_ROUNDING = 1e-5


class Reason(TypedDict):
    kind: str
    name: str
    code: str
    effect: float
    words: str


def family_effects(margins: Callable[[Array], Array], inputs: Array, typical: Array, families: Array) -> Array:
    """Return what a row's margin loses when a family of its inputs takes typical values. `families` marks each's."""
    found = margins(np.vstack([inputs, np.where(families, typical, inputs)]))
    return found[0] - found[1:]


class RowReasons:
    def __init__(self, model: RowModel) -> None:
        self._model, encoder = model, model.estimator.encoder_
        own = typical_row(encoder, model.decider)[0] if encoder.names else np.empty(0)
        self._typical = (model.cascade.features.typical(own) if model.cascade else own).astype(np.float32)

    def __call__(self, row: Row, kept: Array, raised: bool, top: int) -> list[Reason]:
        """Give the `top` reasons, first those that pushed the score the way that it went. `kept` is from the log.

        A network's states stay as they were, so what the row's links sent it is not among the reasons.
        """
        model, count = self._model, len(self._model.history.features) if self._model.history else 0
        numbers, history, states = model.numbers([row]), kept[:count].copy(), kept[count:]
        inputs = model.encoder(numbers, history[:, None])[0]

        def state(place: int, network: Any, encoded: Array) -> Array:
            return np.tile(states.reshape(len(model.networks), -1)[place], (len(encoded), 1))

        def margins(copies: Array) -> Array:
            return model.margins(copies, [row] * len(copies), state)

        effects = model.decider.calibration.slope * family_effects(margins, inputs, self._typical, self._families)
        reasons, oddness = list[Reason](), np.abs(inputs - self._typical)
        for family in np.argsort(-effects if raised else effects, kind="stable"):
            if abs(effects[family]) > _ROUNDING and len(reasons) < top:
                place = model.encoder.places[np.where(self._families[family], oddness, -1).argmax()]
                about, value = self._about[place], np.append(numbers, history)[place]
                words = (
                    self._own_words(row, about.name, value)
                    if about.feature is None
                    else f"{about.name} {about.words(value)}"
                )
                kind, effect = "feature" if about.feature is None else "link", float(effects[family])
                reasons.append(Reason(kind=kind, name=about.name, code=about.family, effect=effect, words=words))
        return reasons

    @cached_property
    def _about(self) -> list[Description]:
        """A description of each of a row's numbers."""
        model = self._model
        features, numeric = model.history.features if model.history else {}, model.reader.schema.time
        own = [Description.of("", name) for name in model.names[: len(model.names) - len(features)]]
        return own + [describe(one, None if model.reader.clock.dated else numeric) for one in features.values()]

    @cached_property
    def _families(self) -> Array:
        """For each family, which of the encoded inputs are in it."""
        about = self._about
        names = np.array(
            [about[place].family if about[place].feature else str(place) for place in self._model.encoder.places]
        )
        return np.unique(names)[:, None] == names

    def _own_words(self, row: Row, name: str, value: float) -> str:
        profile, reader = self._model.decider.profile, self._model.reader
        own, usual = row.cells.get(name, value), profile.typical(name) if name in profile.features else None
        if name in reader.dates:
            zone = reader.schema.zone_of(name)
            own, usual = (_date(days, zone) for days in (days_of(own), usual))
        return beside_usual(name, own, usual)


def _date(days: float | None, zone: str | None) -> datetime | None:
    if days is None:
        return None
    time = datetime(1970, 1, 1) + timedelta(seconds=round(min(max(days, -719_160), 2_932_890) * 86_400))
    return time if zone is None else time.replace(tzinfo=UTC).astimezone(ZoneInfo(zone))
