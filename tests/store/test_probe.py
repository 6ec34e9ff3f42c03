"""A model that the installed libraries misread is refused as it loads."""

import json

import numpy as np
import pytest
import xgboost as xgb

from dist_cs import InputError, load
from dist_cs.cascade.folds import Known, assign_folds
from dist_cs.cascade.stages.boosting import Forest
from tests.store.keep_models import KEPT

OLD = KEPT / "format-1"


def lose_the_base_score(monkeypatch):
    """Read trees as XGBoost 3.0 reads those of later versions: they start from a probability of one half."""
    real = xgb.Booster

    def misreading(parameters, model_file):
        model = json.loads(real(parameters, model_file=model_file).save_raw("json"))
        model["learner"]["learner_model_param"]["base_score"] = "5E-1"
        return real(parameters, model_file=bytearray(json.dumps(model).encode()))

    monkeypatch.setattr(xgb, "Booster", misreading)


@pytest.fixture(scope="module")
def state():
    rows = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    targets = (rows[:, 0] + np.random.default_rng(1).normal(size=200) > 1).astype(float)
    known = Known(np.arange(150), targets[:150], assign_folds(targets[:150], 0))
    return Forest.fit(rows[:150], known, rows[150:], targets[150:], 0, 1).to_state()


def test_trees_are_read_without_xgboost(state, monkeypatch):
    monkeypatch.delattr(xgb, "Booster")
    Forest.from_state(state).check()


@pytest.mark.parametrize("part", ["starts", "leaves"])
def test_one_fold_with_other_scores_is_refused(state, part):
    changed = state["trees"][part].copy()
    changed[-1] += 0.05
    with pytest.raises(InputError, match="may misread"):
        Forest.from_state(state | {"trees": state["trees"] | {part: changed}}).check()


def test_misread_trees_of_format_1_are_refused_at_load(monkeypatch):
    lose_the_base_score(monkeypatch)
    with pytest.raises(InputError, match=f"XGBoost {xgb.__version__} on this machine may misread"):
        load(OLD / "cascade")


@pytest.mark.parametrize("name", ["cihl", "cisvm", "nsglp", "cddl"])
def test_a_table_model_that_scores_differently_is_refused_at_load(name, tmp_path, monkeypatch):
    load(OLD / name).save(tmp_path)
    kind = type(load(tmp_path).scorer_)
    margins = kind.margins
    monkeypatch.setattr(kind, "margins", lambda self, x: margins(self, x) + 0.05)
    with pytest.raises(InputError, match="may misread"):
        load(tmp_path)
