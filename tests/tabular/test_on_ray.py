"""Ray gives the same bits as this process, since every task runs the same code on one thread."""

import pytest

from dist_cs import CIHL
from dist_cs.decision.costs import Cost
from dist_cs.engine.runtime import on_cluster, ray_session
from dist_cs.evaluate.study.protocol import Protocol, run_study
from dist_cs.store.location import Location
from tests.tabular.support import blobs, table_of

PRESETS = ("default", "paper")


def run_all(workers, folder):
    table, protocol = table_of(*blobs()), Protocol(costs=(Cost(1, 5), Cost(5, 20)), repeats=2)
    fits = {preset: CIHL(cost=(5, 20), preset=preset, workers=workers).fit(table) for preset in PRESETS}
    return {**fits, "study": run_study({"one": table}, protocol, Location.of(folder), workers=workers)[0]}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    assert not on_cluster()  # or one worker would be a Ray task too
    here = run_all(1, tmp_path_factory.mktemp("here"))
    with ray_session(None, cpus=2):
        return here, run_all(2, tmp_path_factory.mktemp("there"))


@pytest.mark.parametrize("preset", PRESETS)
def test_a_fit_on_ray_equals_one_in_process(both, preset):
    here, there = (runs[preset] for runs in both)
    assert there.run_["workers"] == 2
    assert there.scores_.equals(here.scores_)
    assert there.stages_ == here.stages_


def test_a_study_on_ray_equals_one_in_process(both):
    here, there = (runs["study"] for runs in both)
    assert there.cells().equals(here.cells())
