"""The default CIHL: hypergraph-regularised logistic models, a forest and boosted trees, blended into one probability.

No member trains on a cost. Each is judged by margins that it gives to rows it was not fitted on (leave-one-out,
out-of-bag or out-of-fold), so training and validation rows both serve for fitting, for weighing and for calibrating.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dist_cs.decision.blend import fit_blend, mix
from dist_cs.tabular.bases import LinearBasis, NystromBasis
from dist_cs.tabular.default.boosting import boost
from dist_cs.tabular.default.forest import grow_forest
from dist_cs.tabular.default.logistic import fit_logistic, log_loss
from dist_cs.tabular.hypergraph import Hypergraph, neighbour_count
from dist_cs.tabular.rows import Floats, Ints, Labelled, Rows
from dist_cs.tabular.scorers import RowScorer
from dist_cs.tabular.search import Point

MEMBERS = ("kernel", "forest", "boosted", "linear")  # slowest first, for the sake of the fan-out
NEIGHBOURS = 10
LAM = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)
MU = (0.0, 0.03)
TREES = 300
LANDMARKS = 200
_CHOOSING = 3_000  # entries of each class that choose the penalties. The hypergraph holds them, and as many other rows.
_LEARNING = 20_000  # entries of each class that the kernel model learns from
_CLOSE = 0.1  # in summed log loss, to its least. Of a large table, chance moves that loss by far more.
_FREE = 1e-6  # the intercept's share of the ridge


@dataclass(frozen=True)
class BlendScorer(RowScorer):
    kind = "blend"
    members: list[RowScorer]
    weights: Floats

    def margins(self, x: Floats) -> Floats:
        used = np.flatnonzero(self.weights)
        return self.weights[used] @ np.array([self.members[index].margins(x) for index in used])


@dataclass(frozen=True)
class Member:
    scorer: RowScorer
    held_out: Floats  # a margin for each known entry
    point: Point  # the settings that it chose
    margins: Floats | None = None  # of every row, if its fit gave those too

    def margins_of(self, every_row: Floats) -> Floats:
        return self.scorer.margins(every_row) if self.margins is None else self.margins


class Ensemble:
    """One split, and what the members share."""

    def __init__(
        self,
        rows: Rows,
        *,
        K: int | None = None,
        alpha: float | None = None,
        lam: Sequence[float] = LAM,
        mu: Sequence[float] = MU,
        trees: int = TREES,
        seed: int = 0,
    ) -> None:
        self.x, self.known = rows.x, rows.known
        self._lam, self._mu, self._trees, self._seed = sorted(lam, reverse=True), mu, trees, seed
        rng = np.random.default_rng([seed, _CHOOSING])
        self._choosing, self._learning = (_of_each_class(self.known.y, most, rng) for most in (_CHOOSING, _LEARNING))
        others = np.setdiff1d(np.arange(len(self.x)), self.known.point)
        self._vertices = np.union1d(self.known.point[self._choosing], rng.permutation(others)[:_CHOOSING])
        neighbours = neighbour_count(K, NEIGHBOURS, len(self._vertices))
        self._hypergraph = Hypergraph.around(self.x[self._vertices], neighbours, alpha, seed) if any(mu) else None

    def member(self, name: str) -> Member:
        if name == "forest":
            forest, held_out, margins = grow_forest(self.x, self.known, self._trees, self._seed)
            return Member(forest, held_out, {}, margins)
        if name == "boosted":
            return Member(*boost(self.x, self.known, self._seed), {})
        spread = float(self.x.var(axis=0).sum())
        if name == "linear":
            everything = np.ones(len(self.known.y), bool)
            return self._smoothed(LinearBasis(self.x, spread**-0.5), np.arange(len(self.x)), everything)
        points = np.union1d(self._vertices, self.known.point[self._learning])
        return self._smoothed(NystromBasis(self.x[points], 0.5 / spread, LANDMARKS, self._seed), points, self._learning)

    def _smoothed(self, basis: LinearBasis | NystromBasis, points: Ints, learning: NDArray[np.bool_]) -> Member:
        """Choose the penalties on a sample, which of a small table is all of it, and fit the `learning` entries.

        The basis has a row for each of `points`.
        """
        width = basis.features.shape[1]
        ridge = np.diag(np.append(np.ones(width - 1), _FREE))
        roughness = np.zeros((width, width))
        if self._hypergraph is not None:
            even = np.ones(self._hypergraph.edges)
            roughness = self._hypergraph.quadratic(basis.features[points.searchsorted(self._vertices)], even, False)
            roughness /= self._hypergraph.degrees(even).mean()
        sample, learnt = self.known.among(self._choosing), self.known.among(learning)
        features, fits = basis.features[points.searchsorted(sample.point)], []
        for mu in self._mu:
            w = np.zeros(width)
            for lam in self._lam:
                w, held_out = fit_logistic(features, sample, lam * ridge + mu * roughness, w)
                fits.append((w, held_out, lam, mu))
        w, held_out, lam, mu = min(fits, key=lambda fit: log_loss(fit[1], sample))
        if not self._choosing.all():
            w[-1] += learnt.shift_from(sample)
            features = basis.features[points.searchsorted(learnt.point)]
            w, held_out = fit_logistic(features, learnt, lam * ridge + mu * roughness, w, _CLOSE)
        shift, margins = self.known.shift_from(learnt), np.empty(len(learning))
        w[-1] += shift
        scorer, margins[learning] = basis.scorer(w), held_out + shift
        if not learning.all():
            margins[~learning] = scorer.margins(self.x[self.known.point[~learning]])
        return Member(scorer, margins, {"lam": lam, "mu": mu})


def _of_each_class(y: Ints, most: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    drawn = np.zeros(len(y), bool)
    for label in (0, 1):
        drawn[rng.permutation(np.flatnonzero(y == label))[:most]] = True
    return drawn


def blend(members: Sequence[Member], known: Labelled) -> tuple[BlendScorer, Floats]:
    """Return the blend, and its held-out margin for each known entry."""
    held_out = np.array([member.held_out for member in members])
    weights = fit_blend(held_out, known.y, known.count)
    return BlendScorer([member.scorer for member in members], weights), mix(held_out, weights)


def fitted_margins(members: Sequence[Member], weights: Floats, every_row: Floats) -> Floats:
    """Return what the blend gives the rows of its fit, without scoring again what a member has scored."""
    used = [member.margins_of(every_row) for member, weight in zip(members, weights, strict=True) if weight]
    return weights[weights != 0] @ np.array(used)
