"""Commands on S3, which moto plays on loopback behind a gate that can refuse requests."""

import pkgutil
import threading
from urllib.parse import parse_qs

import pytest
from moto.server import create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server

from dist_cs import load, prepare
from dist_cs.engine.checkpoints import Checkpoints
from dist_cs.shards.folder import Prepared
from dist_cs.store import commit
from dist_cs.store.location import Location
from tests.cli.support import dist_cs, read_scores, succeed, write_examples

FIT = ("--label", "spam", "--method", "gnn", "--epochs", 2, "--reasons", 0)
RESULTS = ["flagged.csv", "metrics.json", "model", "report.html", "scores.parquet"]
ERRORS = {403: ("Forbidden", "AccessDenied"), 503: ("Service Unavailable", "SlowDown")}


class Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class Store:
    """`gate(method, key)` returns the status of a refusal, or None. The key of a listing is its prefix."""

    def __init__(self):
        self.gate, self.refused = None, []
        self._moto = create_backend_app("s3")
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True, request_handler=Quiet)

    def uri(self, key):
        where = f"endpoint_override=127.0.0.1:{self.server.port}&scheme=http&region=us-east-1"
        return f"s3://fake:hush@bucket/{key}?{where}"

    def _answer(self, request, respond):
        query = parse_qs(request["QUERY_STRING"], keep_blank_values=True)
        key = request["PATH_INFO"].removeprefix("/bucket").removeprefix("/") or query.get("prefix", [""])[0]
        # A batch of deletions names its keys in the body.
        if self.gate is None or "delete" in query or not (status := self.gate(request["REQUEST_METHOD"], key)):
            return self._moto(request, respond)
        self.refused.append(key)
        request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        respond(f"{status} {ERRORS[status][0]}", [("Content-Type", "application/xml")])
        return [f"<Error><Code>{ERRORS[status][1]}</Code><Message>No.</Message></Error>".encode()]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    write_examples(folder)
    succeed("fit", folder / "nodes.csv", "--edges", folder / "edges.csv", *FIT, "--out", folder / "run")
    return folder


@pytest.fixture(scope="module")
def served(local):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_RETRY_MODE", "standard")
        patch.setenv("AWS_MAX_ATTEMPTS", "1")
        patch.setenv("no_proxy", "127.0.0.1")
        store = Store()
        threading.Thread(target=store.server.serve_forever, daemon=True).start()
        bucket = Location.of(store.uri("") + "&allow_bucket_creation=true")
        bucket.filesystem.create_dir("bucket")
        for name in ("nodes.csv", "edges.csv"):
            (bucket / "in" / name).write((local / name).read_bytes())
        succeed("fit", *files(store), *FIT, "--out", store.uri("fitted"))
        yield store
        store.server.shutdown()


@pytest.fixture
def store(served):
    served.gate, served.refused = None, []
    return served


def files(store):
    return store.uri("in/nodes.csv"), "--edges", store.uri("in/edges.csv")


def assert_one_error(result, *words):
    assert result.exit_code in (1, 2)
    last = result.stderr.splitlines()[-1]
    assert last.startswith("error: ")
    assert all(word in last for word in words), last
    assert "hush" not in result.stderr


def test_a_fit_on_s3_is_the_local_fit(store, local):
    run = Location.of(store.uri("fitted"))
    assert run.names() == RESULTS
    assert (run / "scores.parquet").read() == (local / "run" / "scores.parquet").read_bytes()
    assert b"hush" not in (run / "metrics.json").read() + (run / "report.html").read()


def test_a_role_limited_to_the_output_folder_can_fit_replace_resume_and_predict(store, local, tmp_path):
    store.gate = lambda method, key: None if key.startswith(("team/run/", "in/")) else 403
    for flags in ((), ("--overwrite",), ("--resume",)):
        succeed("fit", *files(store), *FIT, "--out", store.uri("team/run"), *flags)
    assert Location.of(store.uri("team/run")).names() == RESULTS
    succeed("predict", store.uri("team/run"), *files(store), "--out", tmp_path)
    assert len(read_scores(tmp_path)) == len(read_scores(local / "run"))


@pytest.mark.parametrize("method", ["HEAD", "GET", "PUT"])
def test_a_busy_store_at_a_checkpoint_does_not_end_the_fit(store, method, monkeypatch):
    save = Checkpoints.save

    def save_while_busy(*arguments):
        store.gate = lambda asked, key: 503 if asked == method else None
        save(*arguments)
        store.gate = None

    monkeypatch.setattr(Checkpoints, "save", save_while_busy)
    result = succeed("fit", *files(store), *FIT, "--out", store.uri(method))
    assert store.refused
    assert result.stderr.count("The run goes on") == 1
    assert load(store.uri(method)).method == "gnn"


@pytest.mark.parametrize(("status", "advice"), [(403, "access is denied"), (503, "try again later")])
@pytest.mark.parametrize("place", ["fitted", "fitted/model/arrays", "in/nodes.csv", "in/edges.csv", "scored"])
def test_a_refusal_at_predict_is_one_message(store, place, status, advice):
    store.gate = lambda method, key: status if key.startswith(place) else None
    result = dist_cs("predict", store.uri("fitted"), *files(store), "--out", store.uri("scored"))
    assert_one_error(result, f"bucket/{place.removesuffix('/arrays')}", advice)
    assert "whole file" not in result.stderr


def test_results_that_an_outage_left_half_moved_are_moved_by_the_next_command(store, monkeypatch):
    monkeypatch.setattr(commit, "_GRACE_SECONDS", 0)
    store.gate = lambda method, key: 503 if (method, key) == ("PUT", "half/flagged.csv") else None
    assert_one_error(dist_cs("fit", *files(store), *FIT, "--out", store.uri("half")), "They are safe")
    store.gate = None
    succeed("fit", *files(store), *FIT, "--out", store.uri("half"), "--resume")
    assert Location.of(store.uri("half")).names() == RESULTS


def test_a_checkpoint_that_cannot_be_fetched_is_not_called_damaged(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("dist_cs.run.resuming.remove_checkpoints", lambda place: None)
        succeed("fit", *files(store), *FIT, "--out", store.uri("kept"))
    store.gate = lambda method, key: 503 if "checkpoint" in key and key.endswith(".npz") else None
    assert_one_error(dist_cs("fit", *files(store), *FIT, "--out", store.uri("kept"), "--resume"), "try again later")


def prepare_words(store, local, key):
    return "prepare", local / "nodes.csv", "--edges", local / "edges.csv", "--label", "spam", "--out", store.uri(key)


@pytest.mark.parametrize("moment", ["cutting.cut", "writing._write_run", "preparing.sample_of"])
def test_of_two_prepares_the_later_takes_over_and_the_earlier_stops(store, local, moment, monkeypatch):
    words = prepare_words(store, local, moment)
    step = pkgutil.resolve_name(f"dist_cs.shards.{moment}")

    def meanwhile(*arguments):
        monkeypatch.undo()
        prepare(local / "nodes.csv", local / "edges.csv", out=words[-1], label="spam", undirected=True, overwrite=True)
        return step(*arguments)

    monkeypatch.setattr(f"dist_cs.shards.{moment}", meanwhile)
    assert_one_error(dist_cs(*words), "has taken", "over")
    graph = Prepared.open(words[-1])
    assert graph.schema.undirected
    assert all(graph.read(name) is not None for name in graph.checksums)


def test_a_role_limited_to_the_folder_can_prepare_and_leaves_no_scratch(store, local):
    store.gate = lambda method, key: None if key.startswith("team/graph/") else 403
    for flags in ((), ("--undirected", "--overwrite")):
        succeed(*prepare_words(store, local, "team/graph"), *flags)
    folder = Location.of(store.uri("team/graph"))
    assert folder.names() == [Prepared.open(folder).files, "index"]
