"""The reasons for one row's score, from what the log keeps of it. They are those of a batch."""

from typing import Any

import numpy as np

from dist_cs.cascade.reasons.inputs import named_inputs
from dist_cs.cases.in_memory import words_for_classes
from dist_cs.decision.explainer import Explainer, Reason
from dist_cs.decision.named_inputs import own_inputs
from dist_cs.decision.reason_words import RowValues
from dist_cs.features.aggregates import describe
from dist_cs.features.calendar import CALENDAR
from dist_cs.features.descriptions import Description
from dist_cs.features.kernel.code import Array
from dist_cs.live.model import RowModel
from dist_cs.live.runs import Rows


class RowReasons:
    def __init__(self, model: RowModel) -> None:
        self._model, estimator, profile = model, model.estimator, model.decider.profile
        self._places = {name: place for place, name in enumerate(model.names)}
        if model.cascade is None or model.history is None:
            named = own_inputs(estimator.encoder_, profile)
        else:
            numeric_time = None if model.reader.clock.dated else model.reader.schema.time
            derived = {key: describe(one, numeric_time) for key, one in model.history.features.items()}
            derived |= {name: Description.of("", name) for name in CALENDAR if model.calendar}
            named = named_inputs(model.cascade, derived, profile)
        _, costly = words_for_classes(estimator.classes_.tolist(), estimator.schema_.label)
        self._explainer = Explainer(named, model.decider, estimator.schema_, costly)

    def __call__(self, row: Rows, kept: Array, raising: bool, top: int) -> list[Reason]:
        """Give the `top` reasons, as `Explainer.explain` does. `kept` is from the log.

        A network's states stay as they were, so what the row's links sent it is not among the reasons.
        """
        model, count = self._model, len(self._model.history.features) if self._model.history else 0
        numbers, history, states = model.numbers(row), kept[:count].copy(), kept[count:]
        values = numbers[0].tolist() + history.tolist()

        def state(place: int, network: Any, encoded: Array) -> Array:
            return np.tile(states.reshape(len(model.networks), -1)[place], (len(encoded), 1))

        def margins(_: Array, copies: Array) -> Array:
            return model.margins(copies, row, state)

        def derived(key: str) -> float:
            return values[self._places[key]]

        def own(name: str) -> Any:
            if name not in model.reader.columns:  # the hour or the weekday of a plain table
                return derived(name)
            return model.reader.values(row, name)[0]

        encoded, said = (
            model.encoder(numbers, history[:, None]),
            RowValues(own, derived, lambda link: row.cells.get(link, [None])[0]),
        )
        return self._explainer.explain(margins, encoded, [said], top, raising=raising)[0].reasons
