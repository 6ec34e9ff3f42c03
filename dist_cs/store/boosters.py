"""XGBoost's models as the plain arrays that are saved and scored. boosting/shallow.py says what the arrays mean."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from dist_cs.store.probe import Probe, misread

DEPTH = 4


def tree_arrays(boosters: Sequence[Any]) -> dict[str, np.ndarray]:
    """Return the fields of `ShallowTrees`."""
    learners = [json.loads(booster.save_raw("json"))["learner"] for booster in boosters]
    trees = [tree for learner in learners for tree in learner["gradient_booster"]["model"]["trees"]]
    shares = np.array([json.loads(one["learner_model_param"]["base_score"]) for one in learners], np.float32)
    starts = -np.log(1 / shares.ravel() - 1, dtype=np.float64).astype(np.float32)
    columns, cuts, leaves = (array.reshape(len(boosters), -1, array.shape[1]) for array in _filled_out(trees))
    return {"starts": starts, "columns": columns, "cuts": cuts, "leaves": leaves}


def read_xgboost(models: Sequence[np.ndarray], width: int, base: float) -> dict[str, Any]:
    """Return the trees and the probe of a forest that was saved as the bytes of XGBoost's own format.

    Some versions misread those without a word: XGBoost 3.0 loses the starting margin, which must be `base`.
    """
    import xgboost as xgb

    boosters = [xgb.Booster({"nthread": 1, "verbosity": 0}, model_file=bytearray(model)) for model in models]
    trees = tree_arrays(boosters)
    if not np.allclose(trees["starts"], base, atol=1e-3):
        raise misread("The model's trees do", f"XGBoost {xgb.__version__}")

    def margins(rows: np.ndarray) -> np.ndarray:
        return np.column_stack([booster.inplace_predict(rows, predict_type="margin") for booster in boosters])

    return {"trees": trees, "probe": vars(Probe.of(margins, width))}


def _filled_out(trees: list[dict[str, Any]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each tree's columns, cuts and leaves. Below a leaf, both answers lead to that leaf again."""
    sizes = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, column, missing_left, value = (
        np.array([entry for tree in trees for entry in tree[name]])
        for name in ("left_children", "right_children", "split_indices", "default_left", "split_conditions")
    )
    value, is_leaf, negated = value.astype(np.float32), left < 0, missing_left > 0
    yes, no = (
        np.where(is_leaf, np.arange(len(left)), np.where(negated, one, other) + np.repeat(roots, sizes))
        for one, other in ((right, left), (left, right))
    )
    levels = [roots[:, None]]
    for _ in range(DEPTH):
        levels.append(np.stack([yes[levels[-1]], no[levels[-1]]], axis=2).reshape(len(roots), -1))
    forks, cut = np.concatenate(levels[:-1], axis=1), np.where(negated, np.nextafter(-value, np.float32("inf")), value)
    return np.where(is_leaf, 0, 2 * column + negated)[forks].astype(np.int32), cut[forks], value[levels[-1]]
