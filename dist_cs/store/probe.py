"""A few invented rows with their scores, by which a loaded model finds out whether it is being misread."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dist_cs.errors import InputError

_ROWS = 16
_TOLERANCE = 1e-3  # another kind of CPU rounds in another order
_TIPPED = 1  # rounding may also tip a row over a tie, such as that between its two nearest neighbours

Scoring = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Probe:
    rows: np.ndarray  # random numbers, so they give away nothing of the user's data
    scores: np.ndarray  # one for each row, or a row of them

    @classmethod
    def of(cls, score: Scoring, width: int) -> Probe:
        rows = np.random.default_rng(0).normal(size=(_ROWS, width)).astype(np.float32)
        return cls(rows, score(rows))

    def holds(self, score: Scoring) -> bool:
        """Say whether `score` still gives the stored scores, if there are any."""
        if not len(self.rows):
            return True
        close = np.isclose(score(self.rows), self.scores, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True)
        wrong = ~close.reshape(len(self.rows), -1).all(axis=1)
        return int(wrong.sum()) <= _TIPPED


def misread(what: str, libraries: str) -> InputError:
    return InputError(
        f"{what} not give the scores that were stored as a check, so {libraries} on this machine may misread the "
        "model. Install the versions that it was fitted with, or fit again."
    )
