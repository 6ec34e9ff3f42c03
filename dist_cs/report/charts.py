"""The report's four plots."""

import numpy as np
from markupsafe import Markup
from scipy.special import expit, logit

from dist_cs.metrics import Ranking, expected_savings, wilson_interval
from dist_cs.report.judged import Judged
from dist_cs.report.markup import shortened
from dist_cs.report.plot import Axis, Series, plot
from dist_cs.report.record import Metrics, given_cost

POINTS = 300  # at most, on one curve


def cost_chart(metrics: Metrics, judged: Judged) -> Markup:
    given = given_cost(metrics)
    own: np.ndarray | float = 1.0
    if metrics["cost_column"] is not None and judged.costs is not None:
        own, given = judged.costs, (1.0, 1.0)
        x = Axis("Each row's cost, multiplied by", 0, 3)
    else:
        title = "Cost of a miss, in " + ("false alarms" if metrics["review_cost"] is None else "money")
        x = Axis(title, 0, 50 * judged.unit if given is None else 2 * given[1], form=",.7g")
    steps = np.linspace(x.low, x.high, 41)
    rules: dict[tuple[str, str], list[np.ndarray | bool]] = {
        ("these flags", "c0"): [judged.flags] * len(steps),
        ("cut-off set for each cost", "c1 dashed"): [
            expected_savings(judged.probabilities, step * own, judged.unit) > 0 for step in steps
        ],
        ("flag all", "c2"): [True] * len(steps),
        ("do nothing", "c3"): [False] * len(steps),
    }
    costs = np.array(
        [[judged.cost(one, step * own) for one, step in zip(flags, steps, strict=True)] for flags in rules.values()]
    ) / len(judged)
    series = [Series(name, steps, line, style) for (name, style), line in zip(rules, costs, strict=True)]
    y = Axis("Cost per row", 0, max(1.15 * max(costs[0].max(), costs[2:].min(axis=0).max()), 1e-6), form=",.7g")
    caption = "Measured on the test rows." if judged.measured else "Expected from the probabilities, not measured."
    if given:
        series.append(Series.bars("the given cost", given, 0, y.high, "c4 dashed"))
    return plot("Cost of mistakes", f"{caption} Lower is better.", x, y, series)


def precision_chart(metrics: Metrics, judged: Judged) -> Markup:
    cuts = Ranking.of(judged.probabilities, judged.costly).cuts
    recall, precision = cuts.recall, cuts.precision
    # Precision falls between one catch and the next, so each level of recall needs its first point and its last.
    firsts = np.searchsorted(recall, np.linspace(1e-12, 1, POINTS // 2))
    shown = np.union1d(firsts, np.searchsorted(recall, recall[firsts], "right") - 1)
    test = metrics["splits"]["test"]
    series = [
        Series("every cut-off", np.append(0, recall[shown]), np.append(precision[shown[0]], precision[shown]), "c0"),
        Series("picking at random", [0, 1], [judged.costly.mean()] * 2, "c2 dashed"),
    ]
    if test["recall"] is not None and test["precision"] is not None:
        series.append(Series("these flags", [test["recall"]], [test["precision"]], "c3 dots"))
    x, y = Axis(f"Recall: share of {_word(metrics)} rows caught", 0, 1), Axis("Precision: share of flags right", 0, 1)
    return plot(
        "Precision and recall", "On the test rows. A longer queue catches more, and is wrong more often.", x, y, series
    )


def calibration_chart(metrics: Metrics, judged: Judged) -> Markup:
    probabilities = judged.probabilities
    caption = "Test rows in groups of like probability, with 95% Wilson intervals."
    if metrics["base_rate"] is not None:
        probabilities = expit(logit(probabilities) + logit(metrics["sample_rate"]) - logit(metrics["base_rate"]))
        caption += " The base-rate correction is undone here, since these rows are of the labelled sample."
    # Groups that expect equally many costly rows: groups of equal size would all sit near zero.
    order = np.argsort(probabilities, kind="stable")
    mass = np.cumsum(probabilities[order])
    count = int(np.clip(judged.costly.sum() // 5, 2, 8))
    groups = [
        rows for rows in np.split(order, np.searchsorted(mass, mass[-1] * np.arange(1, count) / count)) if len(rows)
    ]
    said, found = (np.array([values[rows].mean() for rows in groups]) for values in (probabilities, judged.costly))
    low, high = wilson_interval(found, [len(rows) for rows in groups])
    series = [
        Series("perfect", [0, 1], [0, 1], "c2 dashed"),
        Series("this model", said, found, "c0 dots"),
        Series.bars("", said, low, high, "c0"),
    ]
    return plot(
        "Calibration", caption, Axis("Probability given", 0, 1), Axis(f"Share found {_word(metrics)}", 0, 1), series
    )


def convergence_chart(metrics: Metrics) -> Markup:
    series: list[Series] = []
    for stage in metrics["stages"]:
        points = np.array([point for point in stage.get("residuals") or () if point[1]], dtype=np.float64)
        if len(points) > 1:
            points = points[np.unique(np.linspace(0, len(points) - 1, POINTS).round().astype(int))]
            series.append(Series(stage["name"], points[:, 0], np.log10(points[:, 1]), f"c{len(series) % 5}"))
    if not series:
        return Markup()
    sweeps, residuals = np.concatenate([one.x for one in series]), np.concatenate([one.y for one in series])
    x = Axis("Sweep", 0, max(sweeps.max(), 5), whole=True)
    y = Axis("Residual, as a power of ten", np.floor(residuals.min()), np.floor(residuals.max()) + 1, whole=True)
    return plot("Convergence", "How much the node states still changed, in each network's last solve.", x, y, series)


def _word(metrics: Metrics) -> str:
    return shortened(metrics["label_word"], 14)
