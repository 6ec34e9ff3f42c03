"""The page of `explain --out`: a row's score, its reasons and its surroundings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

from dist_cs.cases.rings import Ring
from dist_cs.report.markup import Child, bar, document, note, shortened, table, tag
from dist_cs.report.ring import CHOICE, ring_figure

MOST_ROWS = 10  # on one page
_REASONS = 20  # for one row, and as many other rows of its case


@dataclass(frozen=True)
class Explained:
    row: dict[str, Any]
    """Its scores and kept columns."""
    reasons: list[dict[str, Any]]
    standing: str
    """Whether it is queued or known, in a few words."""
    case_ids: list[Any]
    """The other rows of its case."""
    ring: Ring | None


def render_rows(rows: Sequence[Explained], kept: Sequence[str], subject: str) -> str:
    names = ", ".join(shortened(one.row["id"], 40) for one in rows)
    words = (
        "An effect is what the row's log odds lose when one thing is taken away. Effects need not add up, and they "
        "describe the model, not causes in the world."
    )
    footer = note(f"{words} {CHOICE}" if any(one.ring for one in rows) else words)
    return document(
        f"dist-cs: {names}", note(f"dist-cs · {shortened(subject)}"), *(_row(one, kept) for one in rows), footer
    )


def _row(one: Explained, kept: Sequence[str]) -> Element:
    row, name = one.row, shortened(one.row["id"])
    cards = [(f"{row['probability']:.3f}", "probability of the costly class"), (f"{row['rank']:,}", "rank")]
    if "expected_saving" in row:
        cards.append((f"{row['expected_saving']:,.1f}", "expected saving, in false alarms"))
    others = ", ".join(shortened(other, 40) for other in one.case_ids[:_REASONS])
    if len(one.case_ids) > _REASONS:
        others += f" and {len(one.case_ids) - _REASONS:,} more"
    figure = ring_figure(one.ring, f"Around {name}", "this row") if one.ring else None
    return tag(
        "section",
        tag("h1", name),
        tag("div", *(tag("p", tag("strong", figure), " ", words) for figure, words in cards), class_="cards"),
        tag("p", shortened(one.standing), f" The rest of its case: {others}." if others else None),
        kept_cells(row, kept),
        tag("div", figure, _reasons(one.reasons), class_="" if figure is None else "case"),
        class_="explained",
    )


def kept_cells(row: dict[str, Any], kept: Sequence[str]) -> Element | None:
    """Write a row's kept columns as one run of text, which wraps on a page of any width."""
    cells: list[Child] = []
    for name in kept[:8]:
        if row[name] is not None:
            cells += [tag("span", tag("small", shortened(name, 30)), " ", shortened(row[name], 60)), " "]
    return tag("div", *cells, class_="kept") if cells else None


def _reasons(reasons: list[dict[str, Any]]) -> Element:
    reasons = [reason for reason in reasons if round(reason["effect"], 2)]
    if not reasons:
        return tag("p", "No feature or neighbour moves this score by as much as 0.01.")
    strongest = sorted(reasons, key=lambda reason: -abs(reason["effect"]))[:_REASONS]
    rows: list[list[Child]] = [
        [
            shortened(reason["words"], 140),
            f"{reason['effect']:+.2f}",
            bar(reason["effect"] / abs(strongest[0]["effect"])),
        ]
        for reason in sorted(strongest, key=lambda reason: -reason["effect"])
    ]
    return tag("div", table(["What moved the score", "Log odds", ""], rows, text=(0, 2)), class_="bars")
