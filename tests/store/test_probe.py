"""A model that the installed libraries misread is refused as it loads."""

import json

import numpy as np
import pytest
import xgboost as xgb

from dist_cs import InputError, load
from dist_cs.boosting.growing import Examples
from dist_cs.cascade.stages.boosting import Forest
from dist_cs.data.splits import assign_folds
from dist_cs.store.records import from_state, to_state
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
    train, valid = (Examples(rows[some], targets[some], np.ones(200)[some]) for some in (slice(150), slice(150, None)))
    return to_state(Forest.fit(train, assign_folds(train.targets, 0), valid, 0, 1, by_time=False))


def test_trees_are_read_without_xgboost(state, monkeypatch):
    monkeypatch.delattr(xgb, "Booster")
    from_state(Forest, state).check()


@pytest.mark.parametrize("part", ["starts", "leaves"])
def test_one_fold_with_other_scores_is_refused(state, part):
    changed = state["trees"][part].copy()
    changed[-1] += 0.05
    with pytest.raises(InputError, match="may misread"):
        from_state(Forest, state | {"trees": state["trees"] | {part: changed}}).check()


def test_misread_trees_of_format_1_are_refused_at_load(monkeypatch):
    lose_the_base_score(monkeypatch)
    with pytest.raises(InputError, match=f"XGBoost {xgb.__version__} on this machine may misread"):
        load(OLD / "cascade")


@pytest.mark.parametrize("name", ["cihl", "cisvm", "nsglp", "cddl"])
def test_a_table_model_that_scores_differently_is_refused_at_load(name, tmp_path, monkeypatch):
    load(KEPT / "format-2" / name).save(tmp_path)
    kind = type(load(tmp_path)._model.scorer)
    margins = kind.margins
    monkeypatch.setattr(kind, "margins", lambda self, x: margins(self, x) + 0.05)
    with pytest.raises(InputError, match="may misread"):
        load(tmp_path)
