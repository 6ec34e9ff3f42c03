"""The cases in report.html, and the page of `explain --out`."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from dist_cs.cases.case import SHOWN
from dist_cs.cases.graph_view import EdgeType
from dist_cs.cases.history import MOST_ROWS as MOST_EVENTS
from dist_cs.cases.history import Event, LinkHistory
from dist_cs.cases.rings import MOST_ARCS, MOST_NODES, Ring, RingNode
from dist_cs.read.clock import Clock
from dist_cs.report.ring import ring_figure
from dist_cs.report.row_page import MOST_ROWS, Explained, RowPage, render_rows, shown_reasons
from tests.cli.support import contents, dist_cs, payment_tables, read_queue, succeed
from tests.report.browsers import BROWSERS, opened, too_wide, visit
from tests.report.support import FETCHES, HOSTILE, generated, tags, words

FILES = ("accounts.csv", "--edges", "payments.csv")
AGAIN = (*FILES, "--splits", "run/scores.parquet", "--split", "split", "--keep", HOSTILE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run in which ids, a link's values, a type of edge and a kept column all look like markup."""
    folder, given = tmp_path_factory.mktemp("cases"), payment_tables()

    def marked(column):
        return [f"{HOSTILE}{value}" for value in column.to_pylist()]

    accounts, payments = given["accounts"], given["payments"]
    fraud = pa.array(accounts["fraud"].to_numpy(), mask=np.arange(len(accounts)) % 3 == 0)
    rows = {name: marked(accounts[name]) for name in ("id", "device")} | {"age": accounts["age"], "fraud": fraud}
    edges = {name: marked(payments[name]) for name in ("source", "target")}
    edges["kind"] = np.where(np.arange(len(payments)) % 2, "pays", HOSTILE)
    pyarrow.csv.write_csv(pa.table(rows | {HOSTILE: marked(accounts["age"])}), folder / "accounts.csv")
    pyarrow.csv.write_csv(pa.table(edges), folder / "payments.csv")
    flags = ("--link", "device", "--edge-type", "kind", "--keep", HOSTILE, "--drop", HOSTILE, "--label", "fraud")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        succeed("fit", *FILES, *flags, "--budget", 20, "--cost", 5, "--stages", 0, "--out", "run")
    return folder


@pytest.fixture
def here(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return folder


def test_the_report_shows_the_first_cases_of_the_queue(here):
    page, queue = (here / "run" / "report.html").read_text(encoding="utf-8"), read_queue(here / "run").to_pylist()
    shown = re.findall(r'<article class="case".*?>.*?</article>', page, re.DOTALL)
    assert len(shown) == min(SHOWN, max(row["case"] for row in queue))
    for number, case in enumerate(shown, 1):
        members = [row for row in queue if row["case"] == number]
        drawn = re.findall(r"<title>([^<]*): in this case</title>", case)
        assert [unescape(name) for name in drawn] == [row["id"] for row in members][: len(drawn)]
        assert len(drawn) >= min(len(members), 4)
        assert members[0][HOSTILE] in words(case)
    assert {"known fraud", "shared value", "device", "pays", HOSTILE} <= set(
        map(words, re.findall(r"<li><svg.*?</li>", page))
    )
    assert "What the model relies on" in page
    assert tags(page).count("script") == 2
    assert not re.search(FETCHES, page)


def test_a_rows_page_has_its_case_its_reasons_and_its_picture(here, tmp_path):
    first = read_queue(here / "run").to_pylist()[0]
    succeed("explain", "run", *AGAIN, "--node", first["id"], "--out", tmp_path / "new" / "case.html")
    page = (tmp_path / "new" / "case.html").read_text(encoding="utf-8")
    assert f"It is queued for review, in case {first['case']}." in page
    assert first["reasons"].lstrip("'").split(" (+")[0] in words(page)
    assert first[HOSTILE] in words(page)
    assert f"{first['id']}: this row" in words(page)
    assert "script" not in tags(page)
    assert not re.search(FETCHES, page)


@pytest.mark.parametrize(
    ("out", "nodes", "message"),
    [("accounts.csv", 1, "must name a page"), ("run/report.html", 1, "--overwrite"), ("a.html", 11, "at most 10 rows")],
)
def test_a_page_that_cannot_be_written_is_refused_and_nothing_is_lost(here, out, nodes, message):
    before, named = contents(here), [word for row in range(nodes) for word in ("--node", f"{HOSTILE}a{row}")]
    result = dist_cs("explain", "run", *AGAIN, *named, "--out", out)
    assert result.exit_code == 2
    assert message in result.stderr
    assert contents(here) == before


def crowded_ring(text):
    """As many nodes, edges and types as a ring may have."""
    nodes = [RingNode(f"{place}{text}", "member" if place else "value", 10**9) for place in range(MOST_NODES)]
    arcs = [(at % 21, at % 21 + 1, EdgeType(f"{at}{text}", directed=True)) for at in range(MOST_ARCS)]
    return Ring(nodes, arcs, 10**9, (text, text), timed=True, cited=12, needed=30)


def fullest_pages(text):
    kept, ring = [f"{place}{text}" for place in range(30)], crowded_ring(text)
    row = {"id": text, "case": 1, "rank": 10**8, "probability": 0.5, "expected_saving": 1e6, "flag_holds": True}
    row |= dict.fromkeys(kept, text) | {"reasons": "; ".join([f"{text} (+1.00)"] * 9)}
    report = generated(200, text=text, ids=[f"{row}{text}" for row in range(200)], cases=[ring] * SHOWN, budget=18)
    cells = dict.fromkeys(kept, text) | {"amount": 1e9}
    itself, *earlier = (
        Event(text, -86_400.0 * day, cells, dict.fromkeys(kept[:5], text), 0, 1, 0) for day in range(MOST_EVENTS)
    )
    past = [LinkHistory(link, text, earlier, *[10**9] * 5) for link in kept[:3]]
    reasons = shown_reasons([{"words": text, "code": text, "effect": 1.0}] * 99)
    one = Explained(row, itself, dict.fromkeys(kept, text), reasons, text, [text] * 99, ring, past, (10**8, 10**8))
    page = RowPage(text, text, (text, text), [text], Clock(dated=True), ["amount"])
    of_edges, of_links = replace(one, histories=()), replace(one, ring=None)
    return report.page, render_rows([of_edges] * MOST_ROWS, page), render_rows([of_links] * MOST_ROWS, page)


def test_the_fullest_pages_stay_under_a_megabyte():
    sizes = [len(page.encode()) for page in fullest_pages("&" * 1_000)]  # no letter takes more bytes
    assert max(sizes) < 1_000_000, sizes


@pytest.mark.parametrize("count", range(1, MOST_NODES + 1, 3))
def test_no_two_nodes_of_a_picture_share_a_place(count):
    crowded = crowded_ring("")
    ring = Ring(crowded.nodes[:count], [arc for arc in crowded.arcs[:9] if arc[1] < count], 0, ("a", "b"), timed=False)
    places = re.findall(r'transform="(.*?)"', ring_figure(ring, "", ""))
    assert len(set(places)) == count


@pytest.mark.slow
@pytest.mark.parametrize("name", BROWSERS)
def test_a_browser_fits_the_fullest_pages_to_a_phone_and_a_laptop(name, tmp_path):
    with opened(name, tmp_path) as browser:
        for at, page in enumerate([*fullest_pages(HOSTILE + "x" * 200), *fullest_pages("a")]):
            (tmp_path / f"{at}.html").write_text(page, encoding="utf-8")
            for width in (320, 390, 900, 1280):
                visit(browser, tmp_path / f"{at}.html", width)
                assert too_wide(browser) == 0
