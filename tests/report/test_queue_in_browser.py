"""A reviewer works the queue in a real browser, and what they save is read back as labels."""

import csv
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from dist_cs import Table, load
from dist_cs.read.subsets import NONE
from dist_cs.report.queue import HELD, PAGE
from tests.cli.support import read_queue, read_scores, succeed
from tests.report.browsers import BROWSERS, WIDTHS, opened, too_wide, visit
from tests.report.support import HOSTILE, run_of
from tests.report.test_cases import crowded_ring

pytestmark = pytest.mark.slow

ODD_IDS = [HOSTILE, "</script>", "=1+1", "@a", "-7", "007", 'a,"b"', "it's", "é日本", "__proto__", "9007199254740993"]
QUICK = ("--set", "trees=10", "--budget", 15)


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request, downloads):
    with opened(request.param, downloads) as browser:
        yield browser


@pytest.fixture(scope="module")
def long_queue(tmp_path_factory):
    """The longest queue that a page holds, in which row n has the id "tn" and the place HELD - n."""
    ids, page = [f"t{row}" for row in range(HELD)], tmp_path_factory.mktemp("long") / "report.html"
    run = run_of(np.linspace(1, 5, HELD), [-1] * HELD, [NONE] * HELD, ids=ids, cases=[crowded_ring("n")])
    page.write_text(run.page, encoding="utf-8")
    return page


def all_of(browser, selector):
    return browser.find_elements("css selector", selector)


def one(browser, selector):
    return browser.find_element("css selector", selector)


def shown_ids(browser):
    return browser.execute_script(
        "return [...document.querySelectorAll('#rows td.id .link')].map(id => id.textContent)"
    )


def sort_by(browser, title):
    next(button for button in all_of(browser, "#rows th button") if button.text == title).click()


def search(browser, text):
    one(browser, "#search").clear()
    one(browser, "#search").send_keys(text)


def saved_marks(browser, downloads, to):
    one(browser, "#save").click()
    file, deadline = downloads / "marks.csv", time.monotonic() + 60
    while not (file.exists() and file.stat().st_size) and time.monotonic() < deadline:
        time.sleep(0.05)
    return file.rename(to)


@pytest.mark.parametrize("width", WIDTHS.values())
def test_every_row_can_be_found_sorted_and_followed_to_its_case_and_evidence(browser, long_queue, width):
    visit(browser, long_queue, width)
    assert shown_ids(browser) == [f"t{HELD - 1 - place}" for place in range(PAGE)]
    one(browser, "#next").click()
    assert one(browser, "#count").text == "21 to 40 of 5,000"
    sort_by(browser, "Id")
    assert shown_ids(browser)[:11] == [f"t{row}" for row in range(11)]
    sort_by(browser, "amount")
    sort_by(browser, "amount")
    assert {int(id[1:]) % 30 for id in shown_ids(browser)} == {29}
    search(browser, "T12")
    assert shown_ids(browser)[0] == "t12"
    assert one(browser, "#count").text == "1 to 20 of 111"
    search(browser, "nobody")
    assert one(browser, "#count").text == "No row of the queue matches."

    search(browser, "t4998")
    one(browser, "#rows td.id .link").click()
    assert "amount 9 (usual 1)" in one(browser, "#rows .evidence").text
    assert "--node=t4998" in one(browser, "#rows .evidence").text
    assert too_wide(browser) == 0
    one(browser, '#rows [data-title="Case"] .link').click()
    assert sorted(shown_ids(browser)) == ["t4997", "t4998", "t4999"]
    one(browser, "#one-case a").click()
    assert browser.current_url.endswith("#case-1")


def test_marking_the_rows_that_are_not_marked_yet_skips_none(browser, long_queue):
    visit(browser, long_queue, WIDTHS["desktop"])
    one(browser, '#which [value="open"]').click()
    for button in all_of(browser, '#rows [data-mark="0"]')[:3]:
        button.click()
    one(browser, "#next").click()
    assert shown_ids(browser)[0] == f"t{HELD - 1 - PAGE}"
    browser.execute_script("window.confirm = () => true")
    one(browser, "#clear").click()
    browser.refresh()
    assert one(browser, "#tally").text == "0 of 5,000 marked"


def write_rows(ids, **columns):
    """400 rows, of which those with these ids come last, look the worst and have no label."""
    count, rng = 400, np.random.default_rng(0)
    bad = (np.arange(count) % 5 == 0) | (np.arange(count) >= count - len(ids))
    names = [f"r{row}" for row in range(count - len(ids))] + ids
    rows = pa.table({"key": names, "x": rng.normal(size=count) + 2 * bad + 3 * np.isin(names, ids), **columns})
    pyarrow.csv.write_csv(rows, "rows.csv")
    return pa.table({"key": names, "=verdict": np.where(bad, "+", "-")})[: count - len(ids)]


@pytest.mark.parametrize("width", WIDTHS.values())
def test_marks_outlive_a_reload_and_come_back_as_labels(browser, downloads, width, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyarrow.csv.write_csv(write_rows([*ODD_IDS, f"w{width}"]), "labels.csv")
    flags = ("--id", "key", "--label", "=verdict", "--positive", "+", "--labels", "labels.csv")
    succeed("fit", "rows.csv", *flags, *QUICK, "--out", "run")
    visit(browser, tmp_path / "run" / "report.html", width)
    ids = shown_ids(browser)
    assert set(ids) == {*ODD_IDS, f"w{width}"}
    marks = {id: place % 2 for place, id in enumerate(ids) if id in ODD_IDS}
    for id, body in zip(ids, all_of(browser, "#rows tbody"), strict=True):
        one(body, '[data-mark="1"]').click()
        if marks.get(id) != 1:  # a change of mind, or a mark that is taken back
            one(body, f'[data-mark="{marks.get(id, 1)}"]').click()
    browser.refresh()
    assert len(all_of(browser, '#rows [aria-pressed="true"]')) == len(ODD_IDS)

    with saved_marks(browser, downloads, tmp_path / "marks.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not [cell for line in csv.reader(file) for cell in line if cell[0] in "=+@-" and cell != "-7"]
    succeed("predict", "run", "rows.csv", "--labels", "labels.csv", "--labels", "marks.csv", "--out", "next")
    labels = {row["id"]: row["label"] for row in read_scores(tmp_path / "next").to_pylist()}
    assert {id: labels[id] for id in ODD_IDS} == marks
    assert read_queue(tmp_path / "next")["id"].to_pylist() == [f"w{width}"]


@pytest.mark.parametrize(
    ("days_ago", "written", "flags"),
    [
        (2, lambda moment: f"{moment:%d/%m/%Y %H:%M}", ()),
        (2, lambda moment: moment.isoformat(), ()),
        (2, lambda moment: int(1_000 * moment.timestamp()), ("--date-format", "unix-ms")),
        (3_000, lambda moment: f"{moment:%Y-%m-%d %H:%M}", ()),
        (2, lambda moment: moment.toordinal() % 10_000, ()),
    ],
    ids=["day first", "zoned", "unix", "old data", "plain numbers"],
)
def test_a_mark_is_dated_as_the_other_labels_are(browser, downloads, days_ago, written, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    end, id = datetime.now(UTC).replace(microsecond=0) - timedelta(days_ago), tmp_path.name
    times = [written(end - timedelta(399 - row)) for row in range(400)]
    labels = write_rows([id], ts=times).append_column("decided", [times[1:]])
    pyarrow.csv.write_csv(labels, "labels.csv")
    flags += ("--id", "key", "--label", "=verdict", "--positive", "+", "--time", "ts", "--label-time", "decided")
    succeed("fit", "rows.csv", "--labels", "labels.csv", *flags, *QUICK, "--out", "run")
    visit(browser, tmp_path / "run" / "report.html", WIDTHS["desktop"])
    search(browser, id)
    one(browser, '#rows [data-mark="1"]').click()
    saved_marks(browser, downloads, tmp_path / "marks.csv")
    rows = Table.read("rows.csv", labels=["labels.csv", "marks.csv"], like=load("run"))
    verdicts = rows.timeline.verdicts
    assert (rows.ids[verdicts.rows[-1]].as_py(), verdicts.codes[-1]) == (id, 1)
    if rows.timeline.clock.dated and days_ago < 365:
        assert verdicts.times[-1] == pytest.approx(time.time(), abs=15 * 3_600)  # in whichever zone the reviewer is
    else:
        assert verdicts.times[-1] == rows.times.max() + 1


@pytest.mark.parametrize("name", BROWSERS)
def test_the_verdict_and_the_first_rows_read_without_the_script(name, long_queue, tmp_path):
    with opened(name, tmp_path, scripts=False) as browser:
        browser.get(long_queue.as_uri())
        assert one(browser, "h1").text == "This model is not tested on these rows"
        assert not one(browser, "#search").is_displayed()
        assert len(all_of(browser, "noscript tbody tr")) == PAGE
