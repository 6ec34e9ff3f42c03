"""Nodes, edges, labels and splits are joined by the user's ids."""

import gzip
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import io, sparse

from dist_cs.data.generate import web_graph, write_graph
from dist_cs.data.graph import Graph
from dist_cs.errors import DistCSWarning, InputError
from dist_cs.shards import preparing
from dist_cs.shards.preparing import prepare

NODES = "id,x,spam\n30,1,1\n10,2,0\n20,3,\n99,4,0\n"
EDGES = "source,target\n10,30\n30,20\n10,30\n20,20\n"
ARCS = [[0, 0, 1, 0], [2, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]
QUICK = settings(max_examples=50, derandomize=True, deadline=None)


@pytest.fixture
def read(write):
    def read(nodes=NODES, edges=EDGES, **options):
        return Graph.read(nodes and write("nodes.csv", nodes), write("edges.csv", edges), label="spam", **options)

    return read


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("edges", "options"),
    [
        (EDGES, {}),
        ("10,30\n30,20\n10,30\n20,20", {}),
        ("# Directed graph\n# FromNodeId\tToNodeId\n10\t30\n30\t20\n# more\n10\t30\n20\t20\n", {}),
        ("10  30 2\n 30\t20 1.0\n20 20 1 \n", {}),
        ("# a b\n10 30\n30 20\n# c\n10 30\n20 20\n\n", {}),
        ("Weight,Target,Source\n2,30,10\n1,20,30\n1,20,20\n0,99,10\n", {}),
        ("to;from;n\n30;10;1,5\n30;10;0,5\n20;30;1\n20;20;1\n", {"source": "from", "target": "to", "weight": "n"}),
        ("30 10\n20 30\n30 10\n20 20\n", {"source": "column2", "target": "column1"}),
        (EDGES.replace(",", ", "), {}),
        ("% asym positive\n% 3 3 3\n10 30 2\n30 20 1\n%\n20 20 1\n", {}),
        ("%a remark\n%400 4\n10,30\n30,20\n10,30\n20,20", {}),
        ("# licence\n" * 150 + EDGES, {}),
    ],
)
def test_edge_lists(read, edges, options):
    graph = read(edges=edges, **options)
    assert (graph.ids.to_pylist(), graph.labels.tolist()) == ([30, 10, 20, 99], [1, 0, -1, 0])
    assert graph.arcs.toarray().tolist() == ARCS


def test_an_undirected_edge_counts_both_ways_and_a_loop_once(read):
    graph = read(undirected=True)
    assert graph.arcs.toarray().tolist() == [[0, 2, 1, 0], [2, 0, 0, 0], [1, 0, 1, 0], [0, 0, 0, 0]]
    assert graph.describe().splitlines() == [
        "Nodes: 4, 1 of them isolated",
        "Edges: 3 undirected, with weights from 1 to 2, 1 of them loops",
        "Features: 1 (1 numeric)",
        'Labels: 1 costly ("1", 33.3% of the labelled), 2 other ("0"), 1 unlabelled',
    ]


@pytest.mark.parametrize(
    "names",
    [["007", "7"], ["1e3", "1000"], ["NA", "null"], ["#a", "#b"], ["<script>", "=1+1"], ["a", "A"], ["9" * 19, "1"]],
)
def test_ids_come_back_as_written(read, names):
    graph = read("id,spam\n{},1\n{},0\n".format(*names), "source,target\n{},{}\n".format(*names))
    assert graph.ids.to_pylist() == names
    assert graph.arcs.toarray().tolist() == [[0, 1], [0, 0]]


def test_ids_match_across_formats_and_unicode_forms(write):
    nodes = write("nodes.csv", NODES)
    edges = {"source": np.array([10.0, 30, 10, 20]), "target": pa.array([30, 20, 30, 20], pa.uint8())}
    assert Graph.read(nodes, edges).arcs.toarray().tolist() == ARCS
    assert Graph.read({"id": [30, 10, 20, 99]}, write("e.gz", gzip.compress(EDGES.encode()))).arcs.nnz == 3
    assert Graph.read({"id": ["a", "Zo\xeb"]}, {"source": ["Zoe\u0308"], "target": ["a"]}).arcs[1, 0] == 1


@pytest.mark.parametrize(
    ("nodes", "edges", "cause"),
    [
        (
            NODES,
            EDGES + "10,u17\n5,u17\n",
            'edges.csv row 6: target "u17" is not in nodes.csv. The file names 2 unknown ids in 2 rows, such',
        ),
        (NODES, EDGES + "10,\n", 'edges.csv row 6: column "target" is blank'),
        (NODES, "source,target,weight\n10,30,1\n\n30,20,-2\n", 'row 4: column "weight" holds the negative weight "-2"'),
        (NODES, "source,target,weight\n10,30,nan\n", 'row 2: column "weight" holds no number'),
        (NODES, "source,target,weight\n10,30,inf\n", 'row 2: column "weight" holds the infinite value'),
        (NODES, "source,target,weight\n10,30,1e300\n", "row 2: .*Scale the weights"),
        (NODES, "from,to\n10,30\n", 'no column "source".*"from", "to".*--source'),
        (NODES + "10,5,1\n", EDGES, 'nodes.csv row 6: the id "10" is repeated from row 3'),
        (NODES + "1.2E+17,5,1\n1.2E+17,5,1\n", EDGES, "A spreadsheet has rounded these ids"),
        (NODES + ",5,1\n", EDGES, 'nodes.csv row 6: column "id" is blank'),
        (NODES.replace("id", "name"), EDGES, 'no column "id".*--id'),
        (NODES.replace("spam", "bad"), EDGES, 'no column "spam".*--label'),
        (None, EDGES, "--labels"),
    ],
    ids=lambda value: "",
)
def test_bad_input_is_refused_with_its_place(read, nodes, edges, cause):
    with pytest.raises(InputError, match=cause):
        read(nodes, edges)


def test_a_missing_file_is_named(write):
    with pytest.raises(InputError, match=r"links\.csv does not exist"):
        Graph.read(write("nodes.csv", NODES), "links.csv")


@pytest.mark.parametrize("edges", ["", "source,target\n", "# nothing\n"])
def test_an_empty_edge_list_is_a_warning(read, edges):
    with pytest.warns(DistCSWarning, match="No edges were read"):
        assert read(edges=edges).arcs.toarray().tolist() == [[0] * 4] * 4


def test_other_edge_columns_are_ignored_with_a_warning(read):
    with pytest.warns(DistCSWarning, match='"count" was ignored.*--weight'):
        assert read(edges="source,target,count\n10,30,5\n").arcs.data.tolist() == [1]


@pytest.mark.parametrize("labels", ["id,spam\n10,no\n30,yes\n10,no\n20,\n", "10 no\n30 yes\n"])
def test_labels_and_splits_in_files_of_their_own(read, write, labels):
    splits = write("splits.csv", "id,a,b\n20,test,\n10,Validation,\n30,train,test\n")
    graph = read("id,x\n30,1\n10,2\n20,3\n", labels=write("labels.csv", labels), splits=splits, split="a")
    assert (graph.labels.tolist(), graph.split.tolist()) == ([1, 0, -1], [1, 2, 3])


@pytest.mark.parametrize(
    ("option", "content", "cause"),
    [
        ("labels", "id,spam\n10,1\n30,0\n10,0\n", 'row 2: the id "10" has another label in row 4'),
        ("labels", "id,spam\n10,1\n31,0\n", 'row 3: id "31" is not in nodes.csv'),
        ("splits", "id,part\n10,train\n30,holdout\n", 'row 3: column "part" holds "holdout"'),
        ("splits", "id,a,b\n10,train,test\n", "--split"),
    ],
)
def test_faults_in_those_files_are_named(read, write, option, content, cause):
    with pytest.raises(InputError, match=cause):
        read(**{option: write("beside.csv", content)})


def test_a_graph_needs_no_features(read, write):
    with pytest.warns(DistCSWarning, match='such as "5", are in no edge'):
        graph = read(None, labels=write("labels.csv", "id,spam\n30,1\n5,0\n"))
    assert (graph.ids.to_pylist(), graph.labels.tolist()) == ([5, 10, 20, 30], [0, -1, -1, 1])
    assert (graph.features.shape, graph.arcs[1, 3]) == ((4, 0), 2)
    with pytest.raises(InputError, match=r"No id in labels\.csv is in an edge"):
        read(None, labels=write("labels.csv", "id,spam\nu30,1\nu10,0\n"))


@QUICK
@given(st.data(), st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=6, unique=True), st.booleans())
def test_arcs_are_the_sums_of_their_edges(data, ids, undirected):
    place = st.integers(0, len(ids) - 1)
    edges = data.draw(st.lists(st.tuples(place, place), min_size=1, max_size=20))
    expected = np.zeros((len(ids), len(ids)))
    for source, target in edges:
        expected[source, target] += 1
        expected[target, source] += undirected and source != target
    columns = {name: [ids[edge[end]] for edge in edges] for end, name in enumerate(("source", "target"))}
    for table in (columns, columns | {"weight": [1] * len(edges)}):
        arcs = Graph.read({"id": ids}, table, undirected=undirected).arcs
        assert np.array_equal(arcs.toarray(), expected)
        assert (arcs.dtype, arcs.indices.dtype, arcs.nnz) == (np.float32, np.int32, np.count_nonzero(expected))
        assert arcs.has_canonical_format


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_generated_graph_has_its_counts_and_survives_its_files(tmp_path, format):
    graph = web_graph(2000, 16_000, 5, labelled=0.5, seed=3)
    assert (len(graph), graph.arcs.nnz, np.bincount(graph.labels + 1).tolist()) == (2000, 16_000, [1000, 950, 50])
    assert graph.features == web_graph(2000, 16_000, 5, labelled=0.5, seed=3).features
    again = Graph.read(*write_graph(graph, tmp_path, format), label="label")
    assert (again.ids, again.features.cast(graph.features.schema)) == (graph.ids, graph.features)
    assert np.array_equal(again.labels, graph.labels)
    assert (again.arcs != graph.arcs).nnz == 0


def test_tolokers(shared_data):
    nodes, edges, splits = (shared_data / f"graphs/tolokers/{name}.parquet" for name in ("nodes", "edges", "splits"))
    graph = Graph.read(nodes, edges, label="label", splits=splits, split="split_0", undirected=True)
    assert (graph.features.shape, graph.arcs.nnz) == ((11_758, 10), 2 * 519_000)
    assert np.bincount(graph.split).tolist() == [0, 5879, 2939, 2940]


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ("#deal,2\n", "row 3 starts with # .* looks like data"),
        ("# a remark\n#deal,2\n", r"row 4 starts with # .*\(1 such row in all"),
        ("ann,bob\nann,None\n", '"None" was read as a node'),
    ],
)
def test_doubtful_ids_with_no_node_file_are_named(write, rows, warning):
    with pytest.warns(DistCSWarning, match=warning):
        Graph.read(None, write("e.csv", f"source,target\n1,2\n{rows}"), labels={"id": [1, 2], "label": [0, 1]})


@pytest.mark.parametrize(("one", "other"), [("0xAB", "0xab"), ("007", "7"), ("\ufb01t", "fit"), ("v1", "v1.0")])
def test_two_spellings_of_an_id_stay_two_nodes_and_are_named(one, other):
    with pytest.warns(DistCSWarning, match=f'"{other}" and "{one}" were read as two nodes'):
        assert len(Graph.read(None, {"source": [one, "x"], "target": ["x", other]})) == 3


@pytest.mark.parametrize(
    "odd",
    [["NULL"], ["\\N"], ["nan"], ["7.0"], ["'7'"], ["1\u200b7"], [f"{node:04}" for node in range(100)]],
    ids=lambda odd: ascii(odd[-1]),
)
def test_with_no_node_file_a_gap_or_a_second_spelling_is_refused_until_it_is_trusted(write, tmp_path, monkeypatch, odd):
    monkeypatch.setattr(preparing, "_BUCKET_BYTES", 200)
    lines = [*(f"{node},{node + 1}" for node in range(100)), *(f"1,{one}" for one in odd)]
    edges = write("e.csv", "\n".join(["source,target", *lines]))
    for read in (Graph.read, partial(prepare, out=tmp_path / "g", overwrite=True, workers=1)):
        with pytest.raises(InputError, match=r'read as (a|two) node.*--trust "id"'):
            read(None, edges)
        assert len(read(None, edges, trust="id")) == 101 + len(odd)


@pytest.mark.parametrize("prefix", ["", "u"])
def test_a_word_among_numbered_ids_is_named(write, prefix):
    edges = "".join(f"{prefix}{node},{prefix}{node + 1}\n" for node in range(200))
    with pytest.warns(DistCSWarning, match='"from", "to" was read as a node'):
        Graph.read(None, write("e.csv", f"source,target\n{edges}from,to\n{edges}"))


@pytest.mark.parametrize(
    "edges", ["source,target\n------,------\nann,bob\n", "| source | target |\n| :-- | --- |\n| ann | bob |\n"]
)
def test_a_line_under_the_header_is_no_edge(write, edges):
    with pytest.warns(DistCSWarning, match="row 2 only underlines the header"):
        assert Graph.read(None, write("e.txt", edges)).ids.to_pylist() == ["ann", "bob"]


@pytest.mark.parametrize(
    ("edges", "doubt", "arcs"),
    [("10 30 0\n30 20 1\n", r"0 in row 1.*\(1 edge in all", 1), ("10 30 1700000000\n30 20 1700000060\n", "times", 2)],
)
def test_a_third_column_that_may_be_a_time_is_refused(read, recwarn, edges, doubt, arcs):
    assert read(edges=edges, weight="column3").arcs.nnz == arcs
    assert not recwarn
    with pytest.raises(InputError, match=f"third column would be the weight.*{doubt}"):
        read(edges=edges)
    assert read(edges=edges, source="column1", target="column2").arcs.data.tolist() == [1, 1]


@pytest.mark.parametrize("header", ["source,target", '\ufeff"Source","Target"'])
@pytest.mark.parametrize("start", ["source,target\n", "1,2\n" * 150])
def test_a_header_between_joined_exports_is_no_edge(write, start, header):
    with pytest.warns(DistCSWarning, match="repeats the header"):
        assert Graph.read(None, write("e.csv", f"{start}1,2\n{header}\n2,3\n")).ids.to_pylist() == [1, 2, 3]
    with pytest.raises(InputError, match="row 3 is a second header, with the columns in another order"):
        Graph.read(None, write("e.csv", "source,target\n1,2\ntarget,source\n2,3\n"))


def test_ids_that_look_like_a_header_or_a_comment_are_kept(write):
    edges = write("e.csv", "source,target\nsource,target\n%x,source\n")
    assert Graph.read({"id": ["source", "target", "%x"]}, edges).arcs.nnz == 2
    assert Graph.read(None, write("e.csv", "source,target\n%C3%A9,a\n")).ids.to_pylist() == ["%C3%A9", "a"]


@pytest.mark.parametrize(("above", "below", "doubt"), [("31 30\n", "", "graph's size"), ("", "Total 30\n", "totals")])
def test_a_line_that_may_describe_the_edges_is_named(write, above, below, doubt):
    edges = "".join(f"{node} {node + 1}\n" for node in range(30))
    with pytest.warns(DistCSWarning, match=doubt):
        Graph.read(None, write("e.txt", above + edges + below))


@pytest.mark.parametrize("name", ["a.mtx", "a.edges"])
@pytest.mark.parametrize("field", ["real", "pattern"])
@pytest.mark.parametrize(("symmetry", "undirected"), [("general", False), ("symmetric", False), ("symmetric", True)])
def test_matrix_market_is_read_as_its_matrix(tmp_path, name, field, symmetry, undirected):
    matrix = np.array([[0, 2.5, 0], [2.5, 1, 0], [4 if symmetry == "general" else 0, 0, 0]])
    with open(tmp_path / name, "wb") as file:
        io.mmwrite(file, sparse.coo_array(matrix), field=field, symmetry=symmetry)
    arcs = Graph.read({"id": [1, 2, 3]}, tmp_path / name, undirected=undirected).arcs
    assert np.array_equal(arcs.toarray(), matrix if field == "real" else matrix > 0)


@pytest.mark.parametrize(
    ("body", "cause"),
    [("3 3 1\n1 2\n", "ids start at 0"), ("3 4 1\n1 2\n", "3 x 4"), ("3 3 2\n1 2\n", "not a whole")],
)
def test_a_matrix_that_does_not_fit_is_refused(write, body, cause):
    with pytest.raises(InputError, match=cause):
        Graph.read({"id": [0, 1, 2]}, write("a.mtx", f"%%MatrixMarket matrix coordinate pattern general\n{body}"))
