"""Logistic regression under any quadratic penalty, with leave-one-out margins that need no refit."""

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import expit

from dist_cs.metrics import log_losses
from dist_cs.tabular.neighbours import row_blocks
from dist_cs.tabular.rows import Floats, Labelled

_MOST_STEPS = 50
_TOLERANCE = 1e-5  # on the fall in the objective that a Newton step promises


def log_loss(margins: Floats, known: Labelled) -> float:
    """Sum over the rows that the entries stand for. Turning the margins towards class 0 avoids a cancellation."""
    return float(known.count @ log_losses(-known.sign * margins, 0))


def fit_logistic(
    features: Floats, known: Labelled, penalty: Floats, start: Floats, tolerance: float = _TOLERANCE
) -> tuple[Floats, Floats]:
    """Minimise log loss + w' penalty w / 2, where `features` has a row for each entry of `known`.

    Returns w, and each entry's margin after one Newton step towards the fit that lacks one of its copies
    (approximate leave-one-out).
    """
    w, margins = start, features @ start
    objective = log_loss(margins, known) + w @ penalty @ w / 2
    for left in reversed(range(_MOST_STEPS)):
        p = expit(margins)
        root = _curvature_root(features, known.count * p * (1 - p), penalty)
        gradient = (known.count * (p - known.y)) @ features + penalty @ w
        step = cho_solve((root, True), gradient, check_finite=False)
        if gradient @ step / 2 <= tolerance or not left:
            break
        change = features @ step
        for size in 0.5 ** np.arange(30):
            moved = w - size * step
            reached = log_loss(margins - size * change, known) + moved @ penalty @ moved / 2
            if reached < objective:
                break
        w, margins, objective = moved, margins - size * change, reached
    reach = np.empty(len(features))
    for rows in row_blocks(*features.shape):
        reach[rows] = (solve_triangular(root, features[rows].T, lower=True, check_finite=False) ** 2).sum(axis=0)
    reach *= known.count / known.copies  # the weight of the copy that is left out
    return w, margins + reach * (p - known.y) / np.maximum(1 - reach * p * (1 - p), 1e-6)


def _curvature_root(features: Floats, weights: Floats, penalty: Floats) -> Floats:
    curvature, roots = penalty.copy(), np.sqrt(weights)
    for rows in row_blocks(*features.shape):
        part = features[rows] * roots[rows, None]
        curvature += part.T @ part
    return np.asarray(cholesky(curvature, lower=True, check_finite=False))
