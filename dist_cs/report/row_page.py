"""The page of `explain --out`: a row's standing, its columns, its reasons, and its surroundings or its past."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dist_cs.cases.history import Event, LinkHistory
from dist_cs.cases.rings import Ring
from dist_cs.decision.reason_words import odds_words
from dist_cs.read.clock import Clock
from dist_cs.report import words
from dist_cs.report.history import HistorySection, cell_words, history_section
from dist_cs.report.markup import render, shortened
from dist_cs.report.ring import CHOICE, ring_figure

MOST_ROWS = 10  # on one page
_REASONS = 16  # for one row, and as many other rows of its case
_SLIGHT = 0.01  # in log odds
_COLUMNS = 24  # of the row itself
_LINES = 120  # of all the tables of earlier rows on a page
_MOST_LINES, _FEWEST_LINES = 20, 3  # of one table


@dataclass(frozen=True)
class Explained:
    row: dict[str, Any]
    """Its scores."""
    itself: Event
    kept: dict[str, Any]
    reasons: list[dict[str, Any]]
    standing: str
    """Whether it is queued and whether it is confirmed, in a sentence or two."""
    case_ids: list[Any]
    """The other rows of its case."""
    ring: Ring | None
    histories: Sequence[LinkHistory] = ()
    place: tuple[int, int] | None = None
    """Where it is in the queue, and the queue's length."""


@dataclass(frozen=True)
class RowPage:
    """What holds for all the rows of a page."""

    subject: str
    source: str
    """Says where the ranks and the queue come from."""
    class_words: tuple[str, str]
    warnings: Sequence[str] = ()
    clock: Clock | None = None
    """It is there if the rows are timed."""
    amounts: Sequence[str] = ()
    """The columns that a timeline may show, the most telling first."""
    review_cost: float | None = None


def shown_reasons(reasons: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return those of a row's reasons that its page has, from the one that raised its score most."""
    felt = [reason for reason in reasons if abs(reason["effect"]) >= _SLIGHT]
    return sorted(sorted(felt, key=lambda one: -abs(one["effect"]))[:_REASONS], key=lambda one: -one["effect"])


def render_rows(rows: Sequence[Explained], page: RowPage) -> str:
    tables = sum(len(one.histories) for one in rows)
    lines = max(_FEWEST_LINES, min(_MOST_LINES, _LINES // max(tables, 1)))
    sections = [_section(one, page, lines) for one in rows]
    return render("row.html", page=page, sections=sections, choice=CHOICE, odds=odds_words, listed=_REASONS)


def _section(one: Explained, page: RowPage, lines: int) -> dict[str, Any]:
    row = one.row
    cards = [(f"{row['probability']:.3f}", f"probability of {shortened(page.class_words[1], 40)}")]
    if one.place:
        cards.append((f"{one.place[0]:,}", f"of {one.place[1]:,} in the queue"))
    cards.append((f"{row['rank']:,}", "rank among all the scored rows"))
    if "expected_saving" in row:
        unit = "" if page.review_cost else ", in false alarms"
        cards.append((words.money(row["expected_saving"]), f"expected saving{unit}"))
    names = _telling_first(one)
    columns = [] if page.clock is None else [("time", page.clock.words(one.itself.time))]
    columns += [*one.itself.links.items(), *((name, cell_words(value)) for name, value in one.kept.items())]
    columns += [(name, cell_words(one.itself.cells[name])) for name in names if name not in one.kept]
    histories: list[HistorySection] = []
    if page.clock is not None:
        amounts = sorted(page.amounts, key=lambda name: _first_mention(one, f"{name} "))
        for history in sorted(
            one.histories, key=lambda history: _first_mention(one, f"{history.link} {history.value}")
        ):
            histories.append(history_section(history, one.itself, names, amounts, page.clock, page.class_words, lines))
    return {
        "one": one,
        "cards": cards,
        "columns": columns[:_COLUMNS],
        "more_columns": max(len(columns) - _COLUMNS, 0),
        "strongest": max((abs(reason["effect"]) for reason in one.reasons), default=1),
        "figure": one.ring and ring_figure(one.ring, f"Around {shortened(row['id'], 80)}", "this row"),
        "histories": histories,
    }


def _telling_first(one: Explained) -> list[str]:
    """Order the row's columns as its reasons come to them."""
    return sorted(one.itself.cells, key=lambda name: _first_mention(one, f"{name} "))


def _first_mention(one: Explained, text: str) -> int:
    said = [f" {text}" in f" {reason['words']}" for reason in one.reasons]
    return [*said, True].index(True)
