"""The download command, against a server that each test starts on the loopback interface."""

import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from typer.testing import CliRunner

from dist_cs.cli.app import app
from dist_cs.data.webspam import Collection, find_files
from dist_cs.data.webspam_download import addresses
from dist_cs.data.webspam_generate import write_collection


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path[1:])
        content = self.server.files.get(self.path[1:])
        if content is None or "python" in self.headers["User-Agent"].lower():
            self.send_error(404 if content is None else 406)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *details):
        pass


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return {name: write_collection(tmp_path_factory.mktemp(name), name, hosts=300) for name in ("uk2006", "uk2007")}


@pytest.fixture
def site(originals, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked = {}, []
        for name, folder in originals.items():
            paths = find_files(folder)[1]
            for address in addresses(name).values():
                files = [paths[part] for part, other in addresses(name).items() if other == address]
                server.files[address] = archived(files) if address.endswith(".tar.gz") else files[0].read_bytes()
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def archived(paths):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path in paths:
            archive.add(path, f"labels-1.0/{path.name}")
        for name in ("CREDITS.txt", "raw-assessments.txt"):
            archive.addfile(tarfile.TarInfo(f"labels-1.0/{name}"))
    return content.getvalue()


def download(site, name, out):
    mirror = f"http://127.0.0.1:{site.server_port}"
    return CliRunner().invoke(app, ["download", name, "--out", str(out), "--mirror", mirror])


@pytest.mark.parametrize("name", ["uk2006", "uk2007"])
def test_a_download_is_the_collection_with_its_credits(site, originals, tmp_path, name):
    result = download(site, name, tmp_path / "new")
    assert result.exit_code == 0, result.output
    assert sorted(site.asked) == sorted(set(addresses(name).values()))
    fetched, original = Collection.read(tmp_path / "new"), Collection.read(originals[name])
    assert not fetched.generated
    assert fetched.features == original.features
    assert np.array_equal(fetched.labels, original.labels)
    files = {path.name for path in originals[name].iterdir()} - {"GENERATED.txt"}
    assert {path.name for path in (tmp_path / "new").iterdir()} == {*files, "CREDITS.txt"}


@pytest.mark.parametrize(
    ("part", "damage", "cause"),
    [
        ("graph", lambda content: None, "404"),
        ("graph", lambda content: content[:-9], "not a whole gzip file"),
        ("graph", lambda content: b"", "not a whole gzip file"),
        ("link", lambda content: b"<html>Moved</html>", "not a whole gzip file"),
        ("test", lambda content: archived([]), "has no WEBSPAM-UK2007-SET2-labels.txt"),
    ],
)
def test_a_failed_file_is_named_and_is_all_that_a_second_run_fetches(site, tmp_path, part, damage, cause):
    address = addresses("uk2007")[part]
    whole = site.files[address]
    site.files[address] = damage(whole)
    result = download(site, "uk2007", tmp_path)
    assert result.exit_code == 1
    assert cause in result.stderr.partition(f"{address}: ")[2]
    site.files[address], site.asked = whole, []
    assert download(site, "uk2007", tmp_path).exit_code == 0
    assert site.asked == [address]


def test_bad_arguments_are_refused_before_any_request(site, originals, tmp_path):
    (tmp_path / "file").touch()
    for name, out, cause in [
        ("uk2008", tmp_path, "Choose uk2006 or uk2007"),
        ("uk2007", tmp_path / "file", "not a folder"),
        ("uk2007", originals["uk2007"], "generated collection"),
    ]:
        result = download(site, name, out)
        assert result.exit_code == 2
        assert cause in result.stderr
    assert site.asked == []
