"""A backtest's report.html: catches against expected catches for each period, beside flagging at random."""

from xml.etree.ElementTree import Element

import numpy as np
from markupsafe import Markup

from dist_cs.messages import counted
from dist_cs.report.backtest_record import BacktestMetrics, findings, period_cells
from dist_cs.report.markup import document, note, table, tag
from dist_cs.report.plot import Axis, Series, plot
from dist_cs.report.words import FEW, expected


def render(metrics: BacktestMetrics) -> str:
    """Return the page for the contents of metrics.json."""
    total = metrics["total"]
    title = f"{counted(total['queued_labelled'], 'review')} would have caught {total['caught']:,}"
    title += f" of {counted(total['positives'], 'case')}"
    heading, *rows = period_cells(metrics)
    warnings = [tag("p", message, class_="warning") for message in metrics["warnings"]]
    return document(
        f"dist-cs: {title}",
        _finding(metrics, title),
        tag(
            "section",
            tag("h2", "Period by period"),
            tag("div", *_charts(metrics), class_="plots"),
            table(heading, rows),
            note(
                "Each period has its own model, fitted on what was known at its start. In the last row, AUROC and "
                "AUPRC are the means of the periods that have one. Costs are in false alarms."
            ),
            class_="periods",
        ),
        tag("section", tag("h2", "Warnings"), *(warnings or [tag("p", "None.")]), id="warnings"),
        _repeat(metrics),
    )


def _finding(metrics: BacktestMetrics, title: str) -> Element:
    total, warned = metrics["total"], len(metrics["warnings"])
    cards = [
        (f"{total['caught']:,}", f'caught (class "{metrics["classes"]["costly"]}")'),
        (expected(total["expected_labelled"]), "expected by the models"),
        (expected(total["random_catches"]), "for flagging as many at random"),
    ]
    if total["auroc"] is not None:
        cards.append((f"{total['auroc']:.3f}", "mean AUROC; 0.5 is chance"))
    sentences = findings(metrics)
    if total["positives"] < FEW:
        sentences.append("With so few cases these figures are rough.")
    alert = tag("a", f"Read the {'warning' if warned == 1 else f'{warned} warnings'} first.", href="#warnings")
    return tag(
        "header",
        note(f"dist-cs backtest · {metrics['subject']} · method {metrics['method']} · preset {metrics['preset']}"),
        tag("h1", title),
        tag("div", *(tag("p", tag("strong", figure), " ", words) for figure, words in cards), class_="cards"),
        tag("p", alert, class_="warning") if warned else None,
        tag("p", " ".join(sentences)),
    )


def _charts(metrics: BacktestMetrics) -> list[Markup]:
    periods = metrics["periods"]
    numbers = np.arange(1, len(periods) + 1)
    caught = np.array([period["caught"] for period in periods])
    promised = np.array([period["expected_labelled"] for period in periods])
    chance = np.array([period["random_catches"] for period in periods])
    across = Axis(f"Period of {metrics['horizon']}", 0, len(periods) + 1, whole=True)
    each = [
        Series("at random", numbers, chance, "c2 dots"),
        Series("expected", numbers, promised, "c3 dots"),
        Series("caught", numbers, caught, "c0 dots"),
        Series.bars("", numbers, caught, promised, "c0"),
    ]
    steps = np.append(0, numbers)
    so_far = [
        Series(name, steps, np.append(0, np.cumsum(values)), style)
        for name, values, style in (
            ("at random", chance, "c2 dashed"),
            ("expected", promised, "c3 dashed"),
            ("caught", caught, "c0"),
        )
    ]
    charts = [
        plot(
            "Catches in each period",
            f"Period 1 starts at {periods[0]['start']}. A bar joins what was caught to what was expected.",
            across,
            _catches(each),
            each,
        ),
        plot(
            "Catches so far",
            "Where caught and expected part for good, the probabilities have drifted.",
            across,
            _catches(so_far),
            so_far,
        ),
    ]
    if ranked := {number: period["auroc"] for number, period in enumerate(periods, 1) if period["auroc"] is not None}:
        series = [
            Series("chance", [across.low, across.high], [0.5, 0.5], "c2 dashed"),
            Series("AUROC", list(ranked), list(ranked.values()), "c0 dots"),
        ]
        caption = "A period has an AUROC only if it holds both classes."
        charts.append(plot("The ranking in each period", caption, across, Axis("AUROC", 0, 1), series))
    return charts


def _catches(series: list[Series]) -> Axis:
    return Axis("Catches", 0, 1.05 * max(1.0, *(float(np.nanmax(one.y)) for one in series)), whole=True)


def _repeat(metrics: BacktestMetrics) -> Element:
    run = metrics["run"]
    facts = (
        f"dist-cs {metrics['version']} · seed {metrics['seed']} · {run['seconds']:,.1f} s · workers: {run['workers']}"
    )
    return tag(
        "section",
        tag("h2", "To repeat this run"),
        tag("pre", metrics["command_line"]),
        tag("p", "What it read:"),
        tag("ul", *(tag("li", line) for line in metrics["data"])),
        note(f"{facts}. The figures are in periods.parquet and metrics.json, and every score is in scores.parquet."),
    )
