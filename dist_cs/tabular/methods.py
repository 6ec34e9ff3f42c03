"""The table methods, as scikit-learn classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from dist_cs.decision.costs import Cost
from dist_cs.decision.estimator import Estimator
from dist_cs.errors import InputError
from dist_cs.features.encoding import Scaling
from dist_cs.tabular.classifier import Fit, TableClassifier, calibrated, stage
from dist_cs.tabular.default.ensemble import MEMBERS, Ensemble, blend, fitted_margins
from dist_cs.tabular.published.cddl import CddlLearner
from dist_cs.tabular.published.cihl import HypergraphLearner, fixed_cost
from dist_cs.tabular.published.cisldm import CisldmLearner
from dist_cs.tabular.published.cisvm import CisvmLearner
from dist_cs.tabular.published.nsglp import NsglpLearner
from dist_cs.tabular.rows import Rows
from dist_cs.tabular.search import Learner

Grid = float | Sequence[float] | None


@dataclass(kw_only=True, eq=False, repr=False)
class _Hypergraph(TableClassifier):
    K: int | None = None
    alpha: float | None = None
    lam: Grid = None
    mu: Grid = None

    def _learner(self, rows: Rows, settings: dict[str, Any]) -> Learner:
        return HypergraphLearner(rows, **settings)


@dataclass(kw_only=True, eq=False, repr=False)
class CIHL(_Hypergraph):
    """Hypergraph learning for a cost that is known as an interval. This is the default method for tables.

    The default preset blends hypergraph-regularised logistic models with two kinds of trees, and flags where the
    calibrated probability is above 1 / (1 + the interval's midpoint).

    Args:
        preset: "default", or "paper" for the method of Zhao et al. (2018), which trains on the cost.
        trees: The size of the default preset's forest.
        K: The neighbours in each row's hyperedge.
        alpha: The width of a hyperedge, as a share of the squared mean distance between rows.
        lam: The strength of the penalty on the weights, or a list to choose from.
        mu: The strength of the hypergraph term, or a list to choose from.

    Example:
        >>> from sklearn.datasets import load_breast_cancer
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> model = CIHL(cost=(5, 20), positive=0).fit(X[:400], y[:400])
        >>> model.predict(X[400:403]).tolist()
        [0, 1, 1]
    """

    preset: str = "default"
    trees: int | None = None

    method = "cihl"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, against: Estimator | None = None) -> Self:
        """Fit on an array or a data frame with its labels `y`, or on a Table, which has labels and perhaps a split.

        `sample_weight` says how much each row matters beside the others, and 0 leaves a row out.
        """
        return self._fit_weighted(X, y, sample_weight, against)

    def _training_cost(self) -> Cost | None:
        return super()._training_cost() if self.preset == "paper" else None

    def _scaling(self) -> Scaling:
        return "standard" if self.preset == "paper" else "quantile"

    def _fit(self, rows: Rows, settings: dict[str, Any], positives_only: bool) -> Fit:
        if self.preset == "paper":
            if "trees" in settings:
                raise InputError("The paper preset has no forest. Leave out the setting trees.")
            return super()._fit(rows, settings, positives_only)
        members = self._map(Ensemble.member, Ensemble(rows, **settings), MEMBERS, rows)
        scorer, held_out = blend(members, rows.known)
        stages = [
            stage(name, member.held_out, rows.known, rows.valid, member.point, float(weight))
            for name, member, weight in zip(MEMBERS, members, scorer.weights, strict=True)
        ]
        decider = calibrated(held_out, rows.known, "held-out training and validation")
        return Fit(scorer, decider, stages, held_out, fitted_margins(members, scorer.weights, rows.x))


@dataclass(kw_only=True, eq=False, repr=False)
class CSHL(_Hypergraph):
    """The published hypergraph learner, trained at one cost.

    Args:
        at: Which cost of an interval it trains at: "min", "mean" or "max".
        K, alpha, lam, mu: As in `CIHL`.

    Example:
        >>> model = CSHL(cost=(2, 5), at="max").fit([[x] for x in range(60)], [0] * 40 + [1] * 20)
        >>> model.predict([[5], [55]]).tolist()
        [0, 1]
    """

    at: str = "mean"

    method = "cshl"
    preset: ClassVar[str] = "paper"

    def _training_cost(self) -> Cost | None:
        return fixed_cost(super()._training_cost() or Cost(1.0, 1.0), self.at)


class HypergraphClassifier(_Hypergraph):
    """The published hypergraph learner, blind to costs. A cost serves only for reporting.

    Args:
        K, alpha, lam, mu: As in `CIHL`.

    Example:
        >>> model = HypergraphClassifier(K=5).fit([[x] for x in range(60)], [0] * 40 + [1] * 20)
        >>> model.predict([[5], [55]]).tolist()
        [0, 1]
    """

    method = "hypergraph"
    preset: ClassVar[str] = "paper"

    def _training_cost(self) -> None:
        return None


@dataclass(kw_only=True, eq=False, repr=False)
class CISVM(TableClassifier):
    """The cost-interval support vector machine of Liu and Zhou (2010), with a reconstructed loss.

    Args:
        lam: The weight of the loss against the margin, or a list to choose from.
        width: The width of the Gaussian kernel, in mean distances between rows, or a list to choose from.

    Example:
        >>> model = CISVM(cost=(2, 5)).fit([[x] for x in range(60)], [0] * 40 + [1] * 20)
        >>> model.predict([[5], [55]]).tolist()
        [0, 1]
    """

    lam: Grid = None
    width: Grid = None

    method = "cisvm"
    preset: ClassVar[str] = "paper"

    def _learner(self, rows: Rows, settings: dict[str, Any]) -> Learner:
        return CisvmLearner(rows, **settings)


@dataclass(kw_only=True, eq=False, repr=False)
class CISLDM(TableClassifier):
    """A reconstruction of cisLDM (Zhou and Zhou 2016), which learns the margins' distribution.

    Args:
        C: The weight of the loss, or a list to choose from.
        lam: The weight of the margins' mean and variance, or a list to choose from.

    Example:
        >>> model = CISLDM(cost=(2, 5)).fit([[x] for x in range(60)], [0] * 40 + [1] * 20)
        >>> model.predict([[5], [55]]).tolist()
        [0, 1]
    """

    C: Grid = None
    lam: Grid = None

    method = "cisldm"
    preset: ClassVar[str] = "paper"

    def _learner(self, rows: Rows, settings: dict[str, Any]) -> Learner:
        return CisldmLearner(rows, **settings)


@dataclass(kw_only=True, eq=False, repr=False)
class NSGLP(TableClassifier):
    """A reconstruction of label propagation on a non-negative sparse graph (Zhang et al. 2017). It is blind to costs.

    Args:
        K: The neighbours from which each row is rebuilt.
        spread: The share of a row's score that comes from its neighbours, or a list to choose from.

    Example:
        >>> model = NSGLP(K=5).fit([[x] for x in range(60)], [0] * 40 + [1] * 20)
        >>> model.predict([[5], [55]]).tolist()
        [0, 1]
    """

    K: int | None = None
    spread: Grid = None

    method = "nsglp"
    preset: ClassVar[str] = "paper"

    def _training_cost(self) -> None:
        return None

    def _learner(self, rows: Rows, settings: dict[str, Any]) -> Learner:
        return NsglpLearner(rows, **settings)


@dataclass(kw_only=True, eq=False, repr=False)
class CDDL(TableClassifier):
    """A reconstruction of cost-sensitive discriminative dictionary learning (Jing et al. 2014).

    Args:
        atoms: The size of each class's dictionary.
        lam: The strength of the penalty that keeps the codes sparse, or a list to choose from.

    Example:
        >>> X = [[1, 0, x / 60] for x in range(40)] + [[0, 1, x / 60] for x in range(20)]
        >>> CDDL(cost=3, atoms=2).fit(X, [0] * 40 + [1] * 20).predict([X[5], X[55]]).tolist()
        [0, 1]
    """

    atoms: int | None = None
    lam: Grid = None

    method = "cddl"
    preset: ClassVar[str] = "paper"

    def _learner(self, rows: Rows, settings: dict[str, Any]) -> Learner:
        del settings["seed"]  # nothing in it is random
        return CddlLearner(rows, **settings)


METHODS: dict[str, type[TableClassifier]] = {
    kind.method: kind for kind in (CIHL, CSHL, HypergraphClassifier, CISVM, CISLDM, NSGLP, CDDL)
}
