"""report.html: the finding in plain words, and then the evidence. It has no scripts and fetches nothing."""

from collections.abc import Callable, Sequence
from typing import Any
from xml.etree.ElementTree import Element

import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.cases.case import Case
from dist_cs.decision.leads import OWN_COLUMNS
from dist_cs.report import charts
from dist_cs.report.evidence import Evidence
from dist_cs.report.markup import Child, document, note, shortened, table, tag, yes_or_no
from dist_cs.report.queue import cases_section, queue_section
from dist_cs.report.record import Figure, Metrics, given_cost
from dist_cs.report.reliance import reliance_section
from dist_cs.report.words import BOUNDS, FEW, calibration, comparison, cutoff, expected, monitored, queue_notes
from dist_cs.report.words import rows as _rows

_FIGURES: dict[Figure, tuple[str, str]] = {
    "precision": ("Precision", "flags that were right"),
    "recall": ("Recall", "costly rows that were flagged"),
    "f1": ("F1", "the two combined"),
    "auroc": ("AUROC", "the ranking; 0.5 is chance"),
    "auprc": ("AUPRC", "average precision"),
    "mean_cost": ("Cost per row", "in false alarms"),
}


def render(metrics: Metrics, scores: pa.Table, queue: pa.Table, cases: Sequence[Case] = ()) -> str:
    """`metrics`, `scores` and `queue` are the contents of metrics.json, scores.parquet and flagged.csv."""
    evidence = Evidence.of(metrics, scores)
    kept = [name for name in queue.column_names if name not in OWN_COLUMNS]
    plots: list[Child] = [charts.cost_chart(metrics, evidence)] if len(evidence) else []
    if evidence.measured:
        plots += [charts.precision_chart(metrics, evidence), charts.calibration_chart(metrics, evidence)]
    return document(
        f"dist-cs: {_rows(metrics['queued'])} to review",
        _finding(metrics, evidence, queue),
        tag(
            "section", tag("h2", "How good the flags are"), tag("div", *plots, class_="plots"), *_test_figures(metrics)
        ),
        cases_section(cases, queue, kept),
        queue_section(queue, kept, grouped=bool(cases)),
        reliance_section(metrics["reliance"]),
        _stages(metrics),
        _monitoring(metrics),
        _warnings(metrics),
        _repeat(metrics),
    )


def _finding(metrics: Metrics, evidence: Evidence, queue: pa.Table) -> Element:
    queued, catches, warned = metrics["queued"], expected(metrics["expected_catches"]), len(metrics["warnings"])
    cards = [
        (f"{queued:,}", f"flagged for review, of {_rows(metrics['rows'])}"),
        (catches, f'of them are expected to be costly (class "{metrics["classes"]["costly"]}")'),
    ]
    sentences = []
    if evidence.costs is None:
        sentences.append("Give --cost to see what the flags save against flagging all rows or none.")
    elif len(evidence):
        ours, everything, nothing = (evidence.cost(flags, evidence.costs) for flags in (evidence.flags, True, False))
        for other, name in ((everything, "all"), (nothing, "none")):
            if other > 0:
                change = "lower" if ours <= other else "higher"
                kind = "cost" if evidence.measured else "expected cost"
                cards.append((f"{abs(ours / other - 1):.0%}", f"{change} {kind} than flagging {name}"))
        basis = (
            "On the {} labelled test rows, mistakes cost"
            if evidence.measured
            else f"On {'a sample of' if metrics.get('prepared') else 'the'} {{}} rows with no known label, mistakes "
            "are expected to cost"
        )
        sentences.append(
            f"{basis.format(f'{len(evidence):,}')} {ours:,.0f} false alarms' worth, against {everything:,.0f} for "
            f"flagging all and {nothing:,.0f} for flagging none. {_cost_in_words(metrics)}"
        )
    if "flag_holds" in queue.column_names and queued:
        holding = pc.sum(queue["flag_holds"]).as_py()
        sentences.append(f"Of the {queued:,} flags, {holding:,} pay at every cost in that interval.")
    sample = calibration(metrics)
    if metrics["base_rate"] is None and not metrics.get("positives_only"):
        sample += " If the other rows hold a smaller share, expect fewer catches, and give --base-rate."
    alert = tag("a", f"Read the {'warning' if warned == 1 else f'{warned} warnings'} first.", href="#warnings")
    title = f"Review {_rows(queued)} to catch about {catches}" if queued else "No row awaits review"
    return tag(
        "header",
        note(f"dist-cs · {shortened(metrics['subject'])} · method {metrics['method']} · preset {metrics['preset']}"),
        tag("h1", f"{title} (a rehearsal)" if metrics["rehearsal"] else title),
        tag("div", *(tag("p", tag("strong", figure), " ", words) for figure, words in cards), class_="cards"),
        *(tag("p", words) for words in queue_notes(metrics)),
        tag("p", alert, class_="warning") if warned else None,
        tag("p", " ".join(sentences)),
        tag("p", " ".join(comparison(metrics))) if "against" in metrics else None,
        note(f"{cutoff(metrics)} {sample}"),
    )


def _cost_in_words(metrics: Metrics) -> str:
    common = None
    if cost := given_cost(metrics):
        low, high = cost
        common = f"{low:g}" if low == high else f"{(low + high) / 2:g}, the middle of {low:g} to {high:g}"
    if metrics["cost_column"] is None:
        return f"A miss counts as {common}."
    blank = f", or if blank as {common}" if common else ""
    return f'A miss counts as its entry in "{metrics["cost_column"]}"{blank}.'


def _test_figures(metrics: Metrics) -> list[Child]:
    test = metrics["splits"]["test"]
    if not test["n"]:
        return [note("No labelled row was set aside as a test, so nothing here is measured. --splits names such rows.")]
    rows: list[list[Child]] = []
    intervals = test.get("intervals") or {}
    for key, (name, meaning) in _FIGURES.items():
        if test[key] is not None:
            interval = " to ".join(f"{end:.3f}" for end in intervals.get(key) or ())
            rows.append([tag("span", name, " ", tag("small", meaning)), f"{test[key]:.3f}", interval])
    words = (
        f"From {test['n']:,} labelled test rows, {test['positives']:,} of them costly. The intervals come from "
        "resampling those rows (bootstrap); another fit would add variation of its own."
    )
    if test["positives"] < FEW:
        words += " With so few costly rows, the truth may well lie outside them."
    if metrics.get("positives_only"):
        words += f" {BOUNDS}"
    elif metrics["base_rate"] is not None:
        words += " Precision and cost are those of the labelled sample, not of the population."
    return [table(["On the test rows", "Value", "95% interval"], rows), note(words)]


def _stages(metrics: Metrics) -> Element | None:
    stages = metrics["stages"]
    columns: dict[str, tuple[str, Callable[[Any], str]]] = {
        "valid_auroc": ("Validation AUROC", "{:.3f}".format),
        "change": ("Against the best before", "{:+.3f}".format),
        "weight": ("Weight", "{:.2f}".format),
        "kept": ("Kept", yes_or_no),
        "epochs": ("Epochs", str),
        "sweeps": ("Sweeps", str),
        "converged": ("Converged", yes_or_no),
        "chosen": ("Chosen", lambda point: ", ".join(f"{name}={value:.3g}" for name, value in point.items())),
    }
    rows: list[dict[str, Any]] = []
    best = None
    for stage in stages:
        score = stage.get("valid_auroc")
        rows.append({**stage, "change": None if score is None or best is None else score - best})
        best = best if score is None else max(score, best or 0)
    columns = {key: column for key, column in columns.items() if any(row.get(key) not in (None, {}) for row in rows)}
    cells = [
        [row["name"], *("" if row.get(key) is None else show(row[key]) for key, (_, show) in columns.items())]
        for row in rows
    ]
    if not cells:
        return None
    chart = charts.convergence_chart(metrics)
    return tag(
        "section",
        tag("h2", "What each stage added"),
        tag(
            "div",
            table(["Stage", *(title for title, _ in columns.values())], cells),
            chart,
            class_="" if chart is None else "beside",
        ),
        note(
            f"Stages and settings were chosen on the fit's {metrics['tuned_on']} rows, so these figures flatter a "
            "little. No test label took part in any choice."
        ),
    )


def _monitoring(metrics: Metrics) -> Element | None:
    if not (lines := monitored(metrics)):
        return None
    return tag("section", tag("h2", "These rows beside the fit's"), table(lines[0], lines[1:], text=(0, 3)))


def _warnings(metrics: Metrics) -> Element:
    found = [tag("p", message, class_="warning") for message in metrics["warnings"]]
    return tag("section", tag("h2", "Warnings"), *(found or [tag("p", "None.")]), id="warnings")


def _repeat(metrics: Metrics) -> Element:
    run = metrics["run"]
    facts = [f"dist-cs {metrics['version']}", f"seed {metrics['seed']}", f"{run['seconds']:,.1f} s"]
    facts += [f"{name}: {count}" for name in ("workers", "restarts") if (count := run.get(name))]
    return tag(
        "section",
        tag("h2", "To repeat this run"),
        tag("pre", metrics["command_line"]),
        tag("p", "What it read:"),
        tag("ul", *(tag("li", shortened(line)) for line in metrics["data"])),
        note(" · ".join(facts) + ". The figures are in metrics.json, and every score is in scores.parquet."),
    )
