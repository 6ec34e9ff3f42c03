"""The manual's examples run, and its links lead somewhere.

A page's `python` blocks and the `dist-cs`, `curl` and `kill` lines of its `sh` blocks run in order, in a folder with
the files of `write_examples` and a finished run/. `<!-- not run -->` on the line before a block skips it, and
`<!-- NAME.toml -->` saves it under that name. The README's run on the demo's files.
"""

import re
import shlex
import shutil
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import pytest

from dist_cs.data.bank import write_bank
from dist_cs.data.generate import web_graph
from dist_cs.data.transactions import card_transactions
from dist_cs.run import demo
from tests.cli.support import GRAPH, QUICK, read_metrics, read_queue, succeed, write_examples
from tests.live.support import Client, serving

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"^(?P<skip><!-- not run -->\n)?```(?P<language>\w*)\n(?P<code>.*?)^```", re.MULTILINE | re.DOTALL)
_FILE = re.compile(r"^<!-- (\w+\.toml) -->\n```toml\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(text):
    """Python source, padded so that a traceback gives the page's line, or the arguments of a command."""
    for block in _BLOCK.finditer(text):
        if block["skip"]:
            continue
        if block["language"] == "python":
            yield "\n" * text.count("\n", 0, block.start("code")) + block["code"]
        elif block["language"] == "sh":
            for line in block["code"].replace("\\\n", " ").splitlines():
                if line.startswith(("dist-cs ", "curl ", "kill ")):
                    yield shlex.split(line.removeprefix("dist-cs "), comments=True)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    write_examples(folder)
    write_bank(folder / "bank.sqlite", 1_500)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        succeed("fit", *GRAPH, "--label", "spam", "--cost", "5:20", *QUICK["graph"], "--out", "run")
    return folder


def test_the_examples_of_a_page_are_found():
    text = (
        "```sh\nmake demo\ndist-cs fit 'a b' \\\n  --l1  # why\n```\n<!-- not run -->\n```sh\ndist-cs demo\n```\n"
        "```text\ndist-cs demo\n```\n```python\nx = 1\n```\n"
    )
    assert list(examples(text)) == [["fit", "a b", "--l1"], "\n" * 13 + "x = 1\n"]


@each([page for page in PAGES[1:] if any(examples(page.read_text(encoding="utf-8")))])
def test_the_examples_run(page, files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_the_readme_gives_honest_figures_and_real_queues_on_the_demos_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo.write_sites(tmp_path), demo.write_transactions(tmp_path), write_bank(tmp_path / "bank.sqlite", 1_500)
    run_examples(PAGES[0])
    spam = web_graph(demo.SITES, demo.LINKS, demo.FEATURES, labelled=1.0).labels
    fraud = card_transactions(demo.TRANSACTIONS)["fraud"].to_numpy()
    for name, truth in (("cards", fraud), ("run", spam), ("table-run", spam), ("today", spam)):
        metrics, queue = read_metrics(tmp_path / name), read_queue(tmp_path / name)
        assert 0.7 < metrics["splits"]["test"]["auroc"] < 0.99
        assert not metrics["warnings"]
        assert queue["label"].null_count == len(queue) >= 10
        caught = truth[[int(one[1:]) for one in queue["id"].to_pylist()]]
        assert caught.mean() > 2 * truth.mean()
        assert 0.5 < caught.sum() / sum(queue["probability"].to_pylist()) < 2


def run_examples(page):
    with ExitStack() as services:
        run_in_turn(page, services)


def run_in_turn(page, services):
    names, fitted_here = {"__name__": "__manual__"}, False
    for name, text in _FILE.findall(page.read_text(encoding="utf-8")):
        Path(name).write_text(text, encoding="utf-8")
    for example in examples(page.read_text(encoding="utf-8")):
        if isinstance(example, str):
            exec(compile(example, str(page), "exec"), names)
            continue
        assert not {"download", "--address"} & set(example), "This needs a network. Mark it <!-- not run -->."
        if example[0] == "fit" and ("--out", "run") in pairwise(example) and not fitted_here:
            shutil.rmtree("run", ignore_errors=True)  # this is where a reader's run/ comes from
            fitted_here = True
        if example[0] == "serve":
            model, _, state, *flags, _ = example[1:]
            service = services.enter_context(serving(model, state, *flags, log=Path("serve.log")))
        elif example[0] == "curl":
            status, answer = Client(service.port)(example[1].removeprefix("localhost:8000"), example[-1].encode())
            assert status == 200, answer
        elif example[0] == "kill":
            service.terminate()
            assert service.wait(60) == 0
        else:
            succeed(*example)


@each(PAGES)
def test_links_lead_to_files_and_headings(page):
    prose = _BLOCK.sub("", page.read_text(encoding="utf-8"))
    for name, heading in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
