import gzip
import shutil

import numpy as np
import pyarrow as pa
import pytest

from dist_cs.data import webspam
from dist_cs.data.webspam import Collection
from dist_cs.data.webspam_generate import write_collection
from dist_cs.errors import InputError
from dist_cs.read.subsets import TEST, TRAIN, VALID

LINKS = [[0, 3, 1], [0, 0, 0], [7, 0, 0]]


@pytest.fixture(scope="module", params=["uk2006", "uk2007"])
def folder(request, tmp_path_factory):
    return write_collection(tmp_path_factory.mktemp(request.param, numbered=False), request.param, hosts=500)


@pytest.fixture(scope="module")
def collection(folder):
    return Collection.read(folder)


def written(path, text):
    path.write_text(text)
    return path


@pytest.mark.parametrize("text", ["3\n1:3 2:1\n\n0:7\n", "2 -> 0:7\r\n0 -> 1:3 2:1 \r\n1 ->\r\n\r\n"])
def test_both_forms_of_the_host_graph(tmp_path, text):
    assert webspam.read_host_graph(written(tmp_path / "graph", text), 3).toarray().tolist() == LINKS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("4\n1:3\n\n\n\n", 'line 1 gives "4" hosts, but there are 3'),
        ("3\n1:3\n", "ends after 1 of 3 hosts"),
        ("", "ends after 0 of 3 hosts"),
        ("3\n\n3:1\n\n", "line 3 names host 3"),
        ("3\n\n\n\n0:1\n", "line 5 names host 3"),
        ("0 -> 1:2 2\n", '"2" is not of the form'),
        ("0 1:2\n", "line 1 is"),
    ],
)
def test_a_damaged_host_graph_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        webspam.read_host_graph(written(tmp_path / "graph", text), 3)


@pytest.mark.parametrize(
    ("test", "cause"),
    [("http://a spam", "second time"), ("c spam", "not one of the 2 hosts"), ("1 ham 0.0", "not a host and one of")],
)
def test_damaged_labels_are_refused(tmp_path, test, cause):
    with pytest.raises(InputError, match=cause):
        webspam.read_labels(written(tmp_path / "1", "a normal"), written(tmp_path / "2", test), pa.array(["a", "b"]))


def test_features_are_matched_by_host_id_and_never_hold_the_label(tmp_path):
    text = "#hostid,hostname,words,L_rank,class,assessmentscore\n2,c.uk,5,-50,spam,1.0\n0,a.uk:8080,1.5E-9,2,,\n"
    features = webspam.read_features(written(tmp_path / "f.csv", text), 3)
    assert features.to_pydict() == {"words": [1.5e-9, None, 5], "L_rank": [2, None, -50]}


def test_the_feature_sets_have_the_papers_widths_and_no_gaps(collection):
    assert collection.generated
    assert collection.features["content"].column(0).null_count > 0
    for name, width in {"all": 275, "content+link": 137, "content+transformed": 234}.items():
        features = collection.graph(name).features
        assert features.shape == (500, width)
        assert not any(column.null_count for column in features.columns)


def test_the_seed_moves_only_the_validation_part(collection):
    first, again, other = (collection.graph(seed=seed).split for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    for split in (first, other):
        assert np.array_equal(np.where(split == VALID, TRAIN, split), collection.split)
        assert (split == VALID).sum() == pytest.approx((collection.split == TRAIN).sum() / 4, abs=1)


def test_link_counts_are_weights_only_on_request(collection):
    plain, weighted = collection.graph().arcs, collection.graph(weighted=True).arcs
    assert plain.nnz == {"uk2006": 730_774 * 500 // 11_402, "uk2007": 1_885_820 * 500 // 114_529}[collection.name]
    assert (plain.dtype, set(plain.data)) == (np.float32, {1})
    assert np.array_equal(plain.indices, weighted.indices)
    assert weighted.data.max() > 1


def test_unpacked_files_in_subfolders_give_the_same_collection(folder, collection, tmp_path):
    for path in folder.iterdir():
        (tmp_path / path.name).mkdir()
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
            (tmp_path / path.name / path.name.removesuffix(".gz")).write_bytes(stream.read())
    again = Collection.read(tmp_path)
    assert (again.hosts, again.features) == (collection.hosts, collection.features)
    assert (again.links != collection.links).nnz == 0


def test_a_missing_or_cut_file_is_named(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    graph = next(tmp_path.glob("*hostgraph*"))
    graph.write_bytes(graph.read_bytes()[:2000])
    with pytest.raises(InputError, match=f"Cannot read .*{graph.name}"):
        Collection.read(tmp_path)
    graph.unlink()
    with pytest.raises(InputError, match=f"lacks .*hostgraph.*`dist-cs download {folder.name}"):
        Collection.read(tmp_path)


def test_generating_never_replaces_other_files(tmp_path):
    written(tmp_path / "WEBSPAM-UK2007-SET1-labels.txt", "4 spam")
    with pytest.raises(InputError, match="not empty"):
        write_collection(tmp_path, hosts=500)


@pytest.mark.parametrize(
    ("name", "hosts", "counts"),
    [("uk2006", 11_402, [4948, 674, 601, 1250]), ("uk2007", 114_529, [3776, 222, 1933, 122])],
)
def test_the_real_labels(shared_data, name, hosts, counts):
    found, paths = webspam.find_files(shared_data / "webspam" / name)
    names = webspam.read_hosts(paths["hosts"])
    labels, split = webspam.read_labels(paths["train"], paths["test"], names)
    assert (found, len(names)) == (name, hosts)
    assert [((split == part) & (labels == label)).sum() for part in (TRAIN, TEST) for label in (0, 1)] == counts


def test_the_real_feature_tables(shared_data):
    folder = shared_data / "webspam" / "uk2007"
    link = webspam.read_features(folder / "uk-2007-05.link_based_features.csv.train.arff", 114_529)
    assert link.shape == (114_529, webspam.GROUPS["link"])
    assert link["indegree_hp"][3:6].to_pylist() == [None, 4, 33]
    # One of the features is the length of the host's name, which shows that rows and names line up.
    obvious = webspam.read_features(folder / "uk-2007-05.obvious_features.csv.train.arff", 114_529)
    hosts = webspam.read_hosts(folder / "WEBSPAM-UK2007-hostnames.txt").to_pylist()
    lengths = {host: n for host, n in zip(hosts, obvious["length_of_hostname"].to_pylist(), strict=True) if n}
    assert len(lengths) == 3776 + 222
    assert lengths == {host: len(host) for host in lengths}
    with pytest.raises(InputError, match='no column "hostid"'):
        webspam.read_features(folder / "content-train.arff", 114_529)
