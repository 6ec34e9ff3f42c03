"""The reasons for one row's score, from what the log keeps of it. They are those of a batch."""

from functools import partial
from operator import itemgetter
from typing import Any

from dist_cs.cascade.reasons.inputs import named_inputs
from dist_cs.cascade.reasons.words import passed_on
from dist_cs.cases.in_memory import words_for_classes
from dist_cs.decision.explainer import ROUNDING, Explainer, Reason
from dist_cs.decision.named_inputs import NamedInputs, own_inputs
from dist_cs.decision.reason_words import RowValues
from dist_cs.features.aggregates import describe
from dist_cs.features.calendar import CALENDAR
from dist_cs.features.descriptions import Description
from dist_cs.features.kernel.code import Array
from dist_cs.live.messages import Received
from dist_cs.live.model import RowModel
from dist_cs.live.runs import TypedRows


def input_names(model: RowModel) -> NamedInputs:
    profile = model.decider.profile
    if model.cascade is None or model.history is None:
        return own_inputs(model.estimator.encoder_, profile)
    numeric_time = None if model.reader.clock.dated else model.reader.schema.time
    derived = {key: describe(one, numeric_time) for key, one in model.history.features.items()}
    derived |= {name: Description.of("", name) for name in CALENDAR if model.calendar}
    return named_inputs(model.cascade, derived, profile)


class RowReasons:
    def __init__(self, model: RowModel) -> None:
        self._model, estimator, named = model, model.estimator, input_names(model)
        self._places = {name: place for place, name in enumerate(model.names)}
        _, costly = words_for_classes(estimator.classes_.tolist(), estimator.schema_.label)
        self._explainer = Explainer(named, model.decider, estimator.schema_, costly)

    def __call__(self, row: TypedRows, kept: Array, raising: bool, top: int) -> list[Reason]:
        """Give the `top` reasons, as `Explainer.explain` does. `kept` is from the log.

        What a network sent the row is a reason for each link. A batch also names the single rows that sent it.
        """
        model, count = self._model, len(self._model.history.features) if self._model.history else 0
        numbers, history = model.numbers(row), kept[:count].copy()
        received = Received(model.cascade, kept[count:]) if model.cascade and model.networks else None
        values = numbers[0].tolist() + history.tolist()

        def margins(_: Array, copies: Array) -> Array:
            return model.margins(copies, row, received.states if received else None)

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
        (found,) = self._explainer.explain(margins, encoded, [said], top, raising=raising)
        if received is None:
            return found.reasons
        reasons = found.reasons
        for link in received.links:
            lost = found.margin - float(model.margins(encoded, row, partial(received.states, without=link))[0])
            if abs(effect := model.decider.calibration.slope * lost) > ROUNDING:
                words, code = passed_on(f"{link} {row.cells[link][0]}"), Description.of(link, "neighbours").code
                reasons.append(Reason(kind="link", name=link, effect=effect, words=words, code=code))
        return sorted(reasons, key=itemgetter("effect"), reverse=found.raised)[:top]
