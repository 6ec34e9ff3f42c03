"""The reasons that lie in a row's own inputs. A batch and live scoring both find them here.

Inputs that say the same are taken away together, since one would stand in for another. A *family* holds like inputs,
such as all that count a terminal's known cases. A *cause* is a family, or else a column of the user's together with
the families that compare it with a link's usual value: those cannot stay unusual once the column is usual.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np

from dist_cs.decision.decider import Decider
from dist_cs.decision.named_inputs import NamedInput, NamedInputs
from dist_cs.decision.occlusion import Effects, Margins, Occlusion
from dist_cs.decision.reason_words import RowValues, Wording
from dist_cs.read.options import Schema

ROUNDING = 1e-5  # in log odds: a smaller effect is none
# A comparison holds the column's own value too, so it takes the credit for much of what the column does. It is named
# in the column's place only if its effect is clearly the larger, or the larger and the value far from its usual one.
_CLEARLY = 1.9  # times
_FAR = 2.0  # spreads
_ROWS = 2_048  # that are explained at a time


class Reason(TypedDict):
    kind: str
    """One of "feature", "link" and "neighbour"."""
    name: str
    effect: float
    words: str
    code: str


class Explanation(NamedTuple):
    margin: float
    raised: bool
    """Whether the reasons that raised the score come first."""
    reasons: list[Reason]


class _Cause:
    """`families` has the places of each family's inputs. A column of the user's is a family by itself."""

    def __init__(self, families: list[list[int]], places: np.ndarray) -> None:
        self.families, self._places = families, places
        self.members = [place for family in families for place in family]

    @cached_property
    def trials(self) -> np.ndarray:
        """Mark the columns to take away: all but each member in turn, and then each family."""
        members = np.array(self.members)[:, None] == self._places
        families = [np.isin(self._places, family) for family in self.families if len(self.families) > 1]
        return np.array([*(members.any(axis=0) & ~members), *families])


class Explainer:
    """`costly` is what to call a row of the costly class, after the word "known"."""

    def __init__(self, named: NamedInputs, decider: Decider, schema: Schema, costly: str = "costly") -> None:
        self._inputs, self._decider, self.wording = named.inputs, decider, Wording(named.inputs, schema, costly)
        self._causes = [_Cause(families, named.places) for families in _causes(named)]
        cause_of = np.full(len(named.inputs) + 1, -1)
        for number, cause in enumerate(self._causes):
            cause_of[cause.members] = number
        self._occlusion = Occlusion(named.typical, cause_of[named.places])

    def explain(
        self, margins: Margins, encoded: np.ndarray, rows: Sequence[RowValues], top: int, *, raising: bool = False
    ) -> list[Explanation]:
        """Give each row's `top` reasons, first those that pushed its score the way that it went.

        An effect is what the row's log odds lose when a cause takes its usual values. With `raising`, the reasons that
        raised the score come first even where it is low.
        """
        found: list[Explanation] = []
        for start in range(0, len(rows), _ROWS):

            def shifted(places: np.ndarray, copies: np.ndarray, start: int = start) -> np.ndarray:
                return margins(places + start, copies)

            found += self._explain(shifted, encoded[start:][:_ROWS], rows[start:][:_ROWS], top, raising)
        return found

    def _explain(
        self, margins: Margins, encoded: np.ndarray, rows: Sequence[RowValues], top: int, raising: bool
    ) -> Iterator[Explanation]:
        decider, found = self._decider, self._occlusion.effects(margins, encoded)
        raised = raising | (decider.calibration.probability([one.margin for one in found]) >= decider.share)
        chosen = [self._strongest(one, way, top) for one, way in zip(found, raised.tolist(), strict=True)]

        divided = [(row, one.trials) for row, some in enumerate(chosen) for one, _ in some if len(one.members) > 1]
        after: list[float] = []
        if divided:
            copies = np.repeat([row for row, _ in divided], [len(trials) for _, trials in divided])
            marks = np.concatenate([trials for _, trials in divided])
            after = self._occlusion.without(margins, encoded, copies, marks).tolist()
        end = 0
        for row, one, way, some in zip(rows, found, raised.tolist(), chosen, strict=True):
            reasons = []
            for cause, effect in some:
                start, end = end, end + (len(cause.trials) if len(cause.members) > 1 else 0)
                felt = [(margin - one.margin) * (1 if effect > 0 else -1) for margin in after[start:end]]
                reasons.append(self._reason(cause, decider.calibration.slope * effect, felt, row))
            yield Explanation(one.margin, way, reasons)

    def _strongest(self, found: Effects, raised: bool, top: int) -> list[tuple[_Cause, float]]:
        least = ROUNDING / max(self._decider.calibration.slope, ROUNDING**2)
        felt = [
            pair for pair in zip(found.features.tolist(), found.effects.tolist(), strict=True) if abs(pair[1]) > least
        ]
        felt.sort(key=lambda pair: pair[1], reverse=raised)
        return [(self._causes[number], effect) for number, effect in felt[:top]]

    def _reason(self, cause: _Cause, effect: float, felt: list[float], row: RowValues) -> Reason:
        """`felt` has how far each of the cause's trials moved the margin, in the direction of the cause's effect."""
        inputs, wording, count = self._inputs, self.wording, len(cause.members)
        kept = dict(zip(cause.members, felt or [0.0], strict=False))
        families = sorted(zip(felt[count:] or [0.0], cause.families, strict=True))  # the one that is missed most leads
        plain = [(loss, inputs[family[0]]) for loss, family in families if inputs[family[0]].own]
        derived = [(loss, family) for loss, family in families if not inputs[family[0]].own]
        if not derived:
            one = plain[0][1]
            words = wording.own(one, row.own(one.key))
        else:
            ranked = [inputs[place] for place in sorted(derived[0][1], key=kept.__getitem__, reverse=True)]
            one = next((one for one in ranked if not wording.looks_usual(one, row)), ranked[0])
            if plain and -derived[0][0] < (1 if wording.spreads(one, row) >= _FAR else _CLEARLY) * -plain[0][0]:
                one, words = plain[0][1], wording.own_and_compared(plain[0][1], one, row)
            else:
                words = wording.derived(one, row)
        kind = "link" if one.about.links else "feature"
        return Reason(kind=kind, name=one.about.name, effect=effect, words=words, code=one.about.family)


def _causes(named: NamedInputs) -> list[list[list[int]]]:
    """Return the families of each cause."""
    families: dict[Hashable, list[int]] = {}
    for place in np.unique(named.places[named.places >= 0]).tolist():
        one = named.inputs[place]
        families.setdefault(place if one.own else (one.about.subject, one.about.family), []).append(place)
    causes: dict[Hashable, list[list[int]]] = {}
    for key, family in families.items():
        compared = [column for place in family if (column := _column_behind(named.inputs[place]))]
        causes.setdefault(compared[0] if compared else key, []).append(family)
    return list(causes.values())


def _column_behind(one: NamedInput) -> str | None:
    """Return the user's column that an input is, or whose value in the row itself it compares."""
    if one.own:
        return one.key
    compares = one.about.unit in ("excess", "spreads") and len(one.about.columns) == 1
    return one.about.columns[0] if compares else None
