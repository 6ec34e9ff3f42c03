"""A study's tables, as Markdown."""

import html
import re
from collections.abc import Iterable, Sequence
from itertools import combinations

from dist_cs.evaluate.study.entrants import BLIND, COMPETITORS, FIXED, PAPER
from dist_cs.evaluate.study.outcomes import TEST_POINTS, Outcomes
from dist_cs.messages import printable

_POINTS = [f"P{at + 1}" for at in range(len(TEST_POINTS))]
# What Markdown or a common extension acts on within a line. An underscore inside a word is only an underscore.
_MARKUP = re.compile(r"[\\`*\[\]{}|~^$:@]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", re.IGNORECASE)


def study_text(outcomes: Outcomes, pictures: Iterable[str]) -> str:
    pieces = [
        "# Cost-interval study",
        f"Tables: {len(outcomes.tables)}. Repeats: {outcomes.repeats}. "
        f"Intervals: {', '.join(map(str, outcomes.intervals))}. "
        "The test points P1 to P5 put the true cost 0, 1/4, 1/2, 3/4 and all of the way along an interval.",
        "## Mean relative cost",
        "Mean total test cost divided by that of the better of flagging all and flagging none, averaged over tables "
        "and intervals. Lower is better. The standard error is over repeats. In the columns for the test points, "
        "the better of the two rules is chosen with knowledge of the true cost.",
        ranking(outcomes),
        _by_table(outcomes),
    ]
    if len(outcomes.methods) > 1:
        counting = "Counted over tables and intervals, by a two-sided paired t-test at 95% over the repeats."
        if outcomes.repeats == 1:
            counting += " With one repeat, everything ties."
        pieces += ["## Win/tie/loss", counting]
    first = outcomes.methods[0]
    groups = {
        f"{first} against each method": [(first, other) for other in outcomes.methods[1:]],
        "Interval against fixed costs (the paper's Table 2)": _pairs(outcomes, (PAPER, *reversed(FIXED))),
        "Published methods (the paper's Table 3)": _pairs(outcomes, (PAPER, *COMPETITORS)),
    }
    for title, pairs in groups.items():
        if pairs:
            pieces += [f"### {title}", _tallies(outcomes, pairs)]
    reference = "the cost-blind hypergraph classifier" if BLIND in outcomes.methods else "the better constant rule"
    pieces += ["## Cost ratios", f"Mean total cost at each interval, divided by that of {reference}."]
    return "\n\n".join([*pieces, *(f"![Cost ratios]({name})" for name in pictures)]) + "\n"


def ranking(outcomes: Outcomes) -> str:
    rows = []
    for method in sorted(outcomes.methods, key=lambda name: outcomes.mean_relative(name).mean()):
        by_point = outcomes.relative(method).mean(axis=(0, 1, 2))
        figures = outcomes.mean_relative(method).mean(), outcomes.standard_error(method), *by_point, by_point.mean()
        rows.append([method, *("-" if figure is None else f"{figure:.3f}" for figure in figures)])
    return _markdown(["Method", "Cost", "Std. error", *_POINTS, "P1-P5"], rows)


def _by_table(outcomes: Outcomes) -> str:
    means = [outcomes.mean_relative(method).mean(axis=1) for method in outcomes.methods]
    rows = [[_as_text(table), *(f"{mean[at]:.2f}" for mean in means)] for at, table in enumerate(outcomes.tables)]
    return _markdown(["Table", *outcomes.methods], rows)


def _pairs(outcomes: Outcomes, names: Sequence[str]) -> list[tuple[str, str]]:
    return list(combinations([name for name in names if name in outcomes.methods], 2))


def _tallies(outcomes: Outcomes, pairs: Sequence[tuple[str, str]]) -> str:
    rows = [[*pair, *("/".join(map(str, counts)) for counts in outcomes.tally(*pair))] for pair in pairs]
    return _markdown(["Method", "Against", *_POINTS], rows)


def _as_text(name: str) -> str:
    """Escape a user's name, so that it shows as it is and never as a link, a picture, a tag or another cell."""
    return html.escape(_MARKUP.sub(r"\\\g<0>", printable(name)), quote=False)


def _markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Pad the cells, so that the table also reads well in a terminal."""
    cells = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
