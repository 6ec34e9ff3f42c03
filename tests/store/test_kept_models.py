"""What each released format saved still opens. keep_models.py writes the folders."""

import shutil

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from dist_cs import CascadeGNN, PreparedGraph, Table, load
from dist_cs.store.archive import is_archive
from dist_cs.store.migrations import FORMAT_VERSION
from tests.store.keep_models import KEPT, UNFINISHED, read

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")

FORMATS = sorted(KEPT.glob("format-*"))
MODELS = [place for folder in FORMATS for place in sorted(folder.iterdir()) if is_archive(place)]


def assert_kept(scores, place):
    kept = pq.read_table(place.parent / "scores.parquet").filter(pc.field("model") == place.name)
    assert scores["id"].to_pylist() == kept["id"].to_pylist()
    assert scores["flag"].to_pylist() == kept["flag"].to_pylist()
    # Another kind of CPU rounds in another order.
    np.testing.assert_allclose(scores["probability"], kept["probability"], atol=1e-3)


@pytest.mark.parametrize("place", MODELS, ids=lambda place: f"{place.parent.name}/{place.name}")
def test_a_kept_model_repeats_its_scores(place, tmp_path):
    load(place).save(tmp_path / "again")  # in the present format
    for model in (load(place), load(tmp_path / "again")):
        if isinstance(model, CascadeGNN):
            rows = read(place.parent, place.name, like=model)
        else:
            rows = Table.read(place.parent / "nodes.csv", split="part", like=model)
        assert_kept(model.score_table(rows), place)


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_kept_checkpoint_resumes_to_the_kept_scores(folder, tmp_path):
    checkpoint = shutil.copytree(folder / "checkpoint", tmp_path / "checkpoint")
    graph = read(folder, label="verdict", positive="bad")
    model = CascadeGNN(**UNFINISHED).fit(graph, checkpoint=checkpoint, resume=True)
    assert model.run_["resumed"]
    assert model.stages_[-1]["epochs"] == UNFINISHED["epochs"]
    assert_kept(model.scores_, folder / "checkpoint")


@pytest.mark.parametrize("folder", FORMATS[1:], ids=lambda folder: folder.name)  # format 1 had none
def test_a_kept_prepared_graph_gets_the_scores_of_its_files(folder):
    scores = load(folder / "cascade").score_table(PreparedGraph.open(folder / "prepared"))
    assert_kept(scores, folder / "cascade")


@pytest.mark.parametrize("folder", FORMATS[2:], ids=lambda folder: folder.name)  # earlier formats had none
def test_a_kept_folder_with_related_tables_gets_the_scores_of_its_files(folder):
    model = load(folder / "related")
    assert_kept(model.score_table(PreparedGraph.open(folder / "prepared-bank", like=model)), folder / "related")


def test_every_format_is_kept():
    assert {folder.name for folder in FORMATS} == {f"format-{version}" for version in range(1, FORMAT_VERSION + 1)}
