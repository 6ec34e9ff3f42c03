"""A backtest's report.html: whether it would have paid, and how each period went."""

import numpy as np
from markupsafe import Markup

from dist_cs.report import markup, words
from dist_cs.report.backtest_record import BacktestMetrics, is_incomplete, period_cells
from dist_cs.report.figures import segment_tables
from dist_cs.report.plot import Axis, Series, plot


def render(metrics: BacktestMetrics) -> str:
    """Return the page for the contents of metrics.json."""
    priced = metrics["total"]["cost"] is not None
    return markup.render(
        "backtest.html",
        metrics=metrics,
        cards=_cards(metrics),
        prices=words.prices(metrics["cost"], metrics["cost_column"], metrics["review_cost"]) if priced else "",
        plots=[_catches(metrics), _costs_so_far(metrics) if priced else _share_caught(metrics), _rankings(metrics)],
        cells=period_cells(metrics),
        segments=segment_tables(metrics.get("by", {})),
    )


def _cards(metrics: BacktestMetrics) -> list[tuple[str, str]]:
    total, price = metrics["total"], metrics["review_cost"]
    cards = [
        (f"{total['caught']:,} of {total['positives']:,}", f"{metrics['label_word']} rows were caught"),
        (f"{total['caught']:,} of {total['queued_labelled']:,}", "reviews were catches"),
    ]
    unit = "false alarms' worth " if price is None else ""
    for other, name in ((total["cost_flagging_none"], "doing nothing"), (total["cost_flagging_all"], "flagging all")):
        if other is not None and total["cost"] is not None and metrics["verdict"]["finding"] == "better than chance":
            saving = other - total["cost"]
            cards.append(
                (words.amount(abs(saving), price), f"{unit}{'saved' if saving >= 0 else 'lost'}, against {name}")
            )
    return cards


def _column(metrics: BacktestMetrics, name: str) -> np.ndarray:
    """Return a figure of each period, with NaN where it is undefined."""
    return np.array([dict(period)[name] for period in metrics["periods"]], float)


def _dates(metrics: BacktestMetrics) -> Axis:
    """Return an axis on which period n stands at n."""
    starts = [period["start"] for period in metrics["periods"]]
    days = [start.partition(" ")[0] for start in starts]
    labels = {float(at): start for at, start in enumerate(days if len(set(days)) == len(days) else starts, 1)}
    return Axis.labelled(f"Start of the period of {metrics['horizon']}", 0.5, len(starts) + 0.5, labels)


def _dots(metrics: BacktestMetrics, name: str, values: np.ndarray) -> list[Series]:
    """Return a dot for each period, which is hollow if its labels are not all in."""
    places, open_ = np.arange(len(values)) + 1, np.array([is_incomplete(period) for period in metrics["periods"]])
    return [
        Series(name, places[~open_], values[~open_], "c0 dots"),
        Series(f"{name}; labels not all in", places[open_], values[open_], "c0 dots hollow"),
    ]


def _catches(metrics: BacktestMetrics) -> Markup:
    caught, promised, chance = (_column(metrics, name) for name in ("caught", "expected_labelled", "random_catches"))
    places, total = np.arange(len(caught)) + 1, metrics["total"]
    expected = "expected labelled" if total["queued_labelled"] < total["queued"] else "expected catches"
    series = [
        Series.bars("", places, caught, promised, "c2"),
        Series("random catches", places, chance, "c2 dots"),
        Series(expected, places, promised, "c3 dots"),
        *_dots(metrics, "caught", caught),
    ]
    y = Axis("Catches", 0, max(4, caught.max(), promised.max(), chance.max()), whole=True)
    caption = "Where caught and expected stay far apart, the probabilities have drifted."
    return plot("Catches in each period", caption, _dates(metrics), y, series)


def _costs_so_far(metrics: BacktestMetrics) -> Markup:
    rules = {
        "cost_flagging_all": ("flag all", "c2"),
        "cost_flagging_none": ("do nothing", "c3"),
        "cost": ("these flags", "c0"),
    }
    sums = {name: np.append(0, np.cumsum(_column(metrics, name))) for name in rules}
    places = np.append(0.5, np.arange(len(metrics["periods"])) + 1)
    # Flagging all often costs so much that the other two would lie flat.
    top = 1.2 * max(sums["cost"][-1], min(sums["cost_flagging_none"][-1], 3 * sums["cost_flagging_all"][-1]), 1)
    fine = np.union1d(places, np.linspace(0.5, places[-1], 100))
    series = [Series(title, fine, np.interp(fine, places, sums[name]), style) for name, (title, style) in rules.items()]
    y = Axis("In false alarms" if metrics["review_cost"] is None else "In money", 0, top)
    return plot(
        "Cost of mistakes so far", "Up to and including each period. Lower is better.", _dates(metrics), y, series
    )


def _share_caught(metrics: BacktestMetrics) -> Markup:
    positives = _column(metrics, "positives")
    shares = _column(metrics, "caught") / np.where(positives > 0, positives, np.nan)
    y, caption = Axis("Share caught", 0, 1, form=".0%"), f"Of each period's {metrics['label_word']} rows."
    return plot("The share that was caught", caption, _dates(metrics), y, _dots(metrics, "caught", shares))


def _rankings(metrics: BacktestMetrics) -> Markup:
    if metrics["total"]["auroc"] is None:
        return Markup()
    x = _dates(metrics)
    series = [
        Series("chance", [x.low, x.high], [0.5, 0.5], "c2 dashed"),
        *_dots(metrics, "AUROC", _column(metrics, "auroc")),
    ]
    caption = "A period has an AUROC only if it holds both classes."
    return plot("The ranking in each period", caption, x, Axis("AUROC", 0, 1), series)
