"""A study's cost ratios by interval, with a panel for each table, as in the CIHL paper's Figures 3 and 4."""

import io
import math
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from dist_cs.evaluate.study.entrants import ABLATED, BASELINES, BLIND, COMPETITORS, DEFAULT, FIXED, PAPER
from dist_cs.evaluate.study.outcomes import Outcomes
from dist_cs.messages import printable
from dist_cs.tabular.rows import Floats

_PICTURES = {"rivals.png": COMPETITORS, "fixed-costs.png": FIXED, "baselines.png": (ABLATED, *BASELINES)}
_OURS = {DEFAULT: ("#000000", "o"), PAPER: ("#d55e00", "s")}
# These are safe for colour-blind readers.
_OTHERS = (("#0072b2", "^"), ("#009e73", "v"), ("#cc79a7", "D"), ("#e69f00", "x"), ("#56b4e9", "+"))
_COLUMNS = 4
_DPI = 80

PICTURES = tuple(_PICTURES)


def pictures(outcomes: Outcomes) -> dict[str, bytes]:
    """Draw PNG files, by name: one for each group of methods that took part."""
    ours = [name for name in _OURS if name in outcomes.methods]
    groups = {file: [name for name in names if name in outcomes.methods] for file, names in _PICTURES.items()}
    groups = {file: names for file, names in groups.items() if names} or {PICTURES[0]: []}
    return {file: _draw(outcomes, [*ours, *names] or outcomes.methods) for file, names in groups.items()}


def cost_ratios(outcomes: Outcomes, method: str) -> Floats:
    """Give a ratio for each table and interval. It is NaN where the reference made no error at all."""
    blind = BLIND in outcomes.methods
    reference = outcomes.total(BLIND).mean(axis=(1, 3)) if blind else outcomes.constant.mean(axis=2)
    return np.asarray(outcomes.total(method).mean(axis=(1, 3)) / np.where(reference > 0, reference, np.nan))


def _draw(outcomes: Outcomes, methods: Sequence[str]) -> bytes:
    columns = min(_COLUMNS, len(outcomes.tables))
    rows = math.ceil(len(outcomes.tables) / columns)
    figure = Figure(figsize=(max(3.2 * columns, 7), 2.5 * rows + 1), layout="constrained")
    styles = dict(zip((name for name in methods if name not in _OURS), cycle(_OTHERS), strict=False)) | _OURS
    ratios = {method: cost_ratios(outcomes, method) for method in methods}
    for at, table in enumerate(outcomes.tables):
        axes = figure.add_subplot(rows, columns, at + 1)
        for method in methods:
            colour, marker = styles[method]
            axes.plot(ratios[method][at], color=colour, marker=marker, markersize=3.5, linewidth=1.2, label=method)
        axes.set_title(printable(table), fontsize=11, parse_math=False)
        axes.set_xticks(range(len(outcomes.intervals)), map(str, outcomes.intervals), rotation=90, fontsize=8)
        axes.grid(alpha=0.25)
    figure.legend(handles=list(figure.axes[0].lines), loc="outside upper center", ncols=len(methods), frameon=False)
    figure.supxlabel("Cost interval")
    figure.supylabel(f"Cost / {'cost-blind hypergraph' if BLIND in outcomes.methods else 'better constant rule'}")
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=_DPI, metadata={"Software": None})
    return file.getvalue()
