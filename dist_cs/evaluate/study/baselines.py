"""What a practitioner would try first, from scikit-learn and XGBoost. Each is fitted on train and valid together.

Each function returns, for every cost, a flag for every row of `test`. Those that cut a probability get the calibration
that the default has, on rows that they held out.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV, cross_val_predict

from dist_cs.decision.calibration import Calibration
from dist_cs.decision.costs import Cost
from dist_cs.tabular.default.logistic import log_loss
from dist_cs.tabular.rows import Floats, Ints, Labelled, Rows

Flags = list[NDArray[np.bool_]]

C_GRID = (0.01, 0.1, 1.0, 10.0)
TREES = 300  # as many as the default CIHL grows
FOLDS = 5
_BOOSTING = {"objective": "binary:logistic", "max_depth": 4, "eta": 0.1, "subsample": 0.8, "colsample_bytree": 0.8}
_SURE = 0.003  # keeps a unanimous vote's log odds finite


def above_cutoff(probability: Floats, costs: Sequence[Cost]) -> Flags:
    return [probability > 1 / (1 + cost.mean) for cost in costs]


def _calibrated(held_out: Floats, y: Ints, tested: Floats, costs: Sequence[Cost]) -> Flags:
    return above_cutoff(Calibration.fit(held_out, y).probability(tested), costs)


def _folds(y: Ints, seed: int) -> StratifiedKFold:
    return StratifiedKFold(int(min(FOLDS, np.bincount(y).min())), shuffle=True, random_state=seed % 2**32)


def chosen_logistic(rows: Rows) -> LogisticRegression:
    """Return an unfitted model, with the penalty that gave the training rows' fit the least validation log loss."""
    train = rows.train

    def loss(model: LogisticRegression) -> float:
        model.fit(rows.x[train.point], train.y, train.count)
        return log_loss(model.decision_function(rows.x[rows.valid.point]), rows.valid)

    return _logistic(min(C_GRID, key=lambda C: loss(_logistic(C))))


def logistic(model: LogisticRegression, rows: Rows, test: Floats, costs: Sequence[Cost], seed: int) -> Flags:
    x, y = unmerged(rows.x, rows.known)
    held_out = cross_val_predict(model, x, y, cv=_folds(y, seed), method="decision_function")
    return _calibrated(held_out, y, model.fit(x, y).decision_function(test), costs)


def random_forest(rows: Rows, test: Floats, costs: Sequence[Cost], seed: int) -> Flags:
    x, y = unmerged(rows.x, rows.known)
    model = RandomForestClassifier(TREES, oob_score=True, random_state=seed % 2**32).fit(x, y)
    votes = model.oob_decision_function_, model.predict_proba(test)
    held_out, tested = (logit(_SURE + (1 - 2 * _SURE) * shares[:, 1]) for shares in votes)
    return _calibrated(held_out, y, tested, costs)


def xgboost(rows: Rows, test: Floats, costs: Sequence[Cost], seed: int) -> Flags:
    """Average a model for each fold, which stops on the rows that it holds out."""
    import xgboost as xgb

    x, y = unmerged(rows.x, rows.known)
    held_out, tested = np.empty(len(y)), []
    for kept, held in _folds(y, seed).split(x, y):
        learn, stop_on = (xgb.DMatrix(x[subset], y[subset], nthread=1) for subset in (kept, held))
        parameters = _BOOSTING | {"nthread": 1, "seed": seed % 2**31}
        model = xgb.train(
            parameters, learn, 500, evals=[(stop_on, "held")], early_stopping_rounds=20, verbose_eval=False
        )
        best = model[: model.best_iteration + 1]
        held_out[held] = best.inplace_predict(x[held], predict_type="margin")
        tested.append(best.inplace_predict(test, predict_type="margin"))
    return _calibrated(held_out, y, np.mean(tested, axis=0), costs)


def tuned_threshold(model: LogisticRegression, rows: Rows, test: Floats, costs: Sequence[Cost], seed: int) -> Flags:
    """Wrap `TunedThresholdClassifierCV` around the model, minimising the cost at C_mean.

    That cost is linear in the misses and the false alarms, so one search for each serves every interval.
    """
    x, y = unmerged(rows.x, rows.known)
    order = np.random.default_rng(seed).permutation(len(y))  # its folds follow the order of the rows
    folds = int(min(FOLDS, np.bincount(y).min()))
    misses, false_alarms = (
        TunedThresholdClassifierCV(
            model, scoring=make_scorer(_errors, label=label), cv=folds, store_cv_results=True
        ).fit(x[order], y[order])
        for label in (1, 0)
    )
    probability, thresholds = misses.predict_proba(test)[:, 1], misses.cv_results_["thresholds"]
    totals = (cost.mean * misses.cv_results_["scores"] + false_alarms.cv_results_["scores"] for cost in costs)
    return [probability >= thresholds[total.argmin()] for total in totals]


def unmerged(x: Floats, subset: Labelled) -> tuple[Floats, Ints]:
    return x[subset.point[subset.of_row]], subset.y[subset.of_row]


def _logistic(C: float) -> LogisticRegression:
    model = LogisticRegression(max_iter=1000)
    if "alpha" in model.get_params():  # scikit-learn 1.10 deprecates C for its inverse
        return model.set_params(alpha=1 / C)
    return model.set_params(C=C)


def _errors(y: Ints, predicted: Ints, label: int) -> int:
    return int(np.count_nonzero((y == label) & (predicted != label)))
