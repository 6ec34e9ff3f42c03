"""What a finished job prints on stdout, as lists of lines."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict

from dist_cs.report import words
from dist_cs.report.record import DemoMetrics, Figure, Metrics

if TYPE_CHECKING:
    from dist_cs.decision.figures import SplitMetrics
    from dist_cs.live.demo import Served

_FIGURES: dict[Figure, str] = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
}


class ScoreRow(TypedDict):
    id: str | int
    probability: float
    rank: int
    flag: bool


class ReasonRow(TypedDict):
    id: str | int
    kind: str
    name: str
    effect: float
    words: str


def run_summary(metrics: Metrics, out: str) -> list[str]:
    which = "whose label the model was not given" if metrics.get("rehearsal", True) else "new leads among them"
    # A finished run of an older version, which --resume shows, has no verdict.
    lines = [*words.verdict_lines(metrics["verdict"]), ""] if "verdict" in metrics else []
    lines += [
        f"Method {metrics['method']}, preset {metrics['preset']}: "
        f"{words.rows(metrics['rows'])} scored in {metrics['run']['seconds']:.1f} s.",
        words.calibration(metrics),
        words.cutoff(metrics),
        f"Flagged {words.rows(metrics['flagged'])}. The queue holds the {metrics['queued']:,} {which}, "
        f"of which about {words.expected(metrics['expected_catches'])} should be {words.label_word(metrics)}.",
        *words.change(metrics),
    ]
    # A budget flags no known row, which would show as a recall of 0.
    splits = {
        name: split
        for name, split in metrics["splits"].items()
        if split["n"] and not (split["in_sample"] and metrics["budget"])
    }
    if splits:
        starred = {f"{name} *" if split["in_sample"] else name: split for name, split in splits.items()}
        lines += ["", *_table(starred, words.label_word(metrics))]
        if any(split["in_sample"] for split in splits.values()):
            lines.append("* These rows fitted or tuned the model, so their figures flatter it.")
    if (mistakes := words.mistakes(metrics)) is not None:
        lines += ["", mistakes]
    if comparison := words.comparison(metrics):
        lines += ["", *comparison]
    if monitored := words.monitored(metrics):
        lines += ["", *map(str.rstrip, aligned(monitored))]
    folder = out.rstrip("/")
    lines += ["", f"Open {folder}/report.html. The review queue is {folder}/flagged.csv."]
    if count := len(metrics["warnings"]):
        lines.append(f"See the {'warning' if count == 1 else f'{count} warnings'} above, or in the report.")
    return lines


def reasons_summary(scores: Sequence[ScoreRow], reasons: Sequence[ReasonRow]) -> list[str]:
    lines = []
    for row in scores:
        flag = "flagged" if row["flag"] else "not flagged"
        lines.append(f"{row['id']}: probability {row['probability']:.3g}, rank {row['rank']:,}, {flag}")
        own = [reason for reason in reasons if reason["id"] == row["id"]]
        lines += [f"  {reason['effect']:+7.3f}  {reason['kind']:9}  {reason['words']}" for reason in own]
        lines += [""] if own else ["  No feature or neighbour moves this score.", ""]
    return [*lines, "An effect of +0.7 doubles the odds, +2.3 makes them ten times as high, and -0.7 halves them."]


def demo_summary(demo: DemoMetrics, served: "Served", out: str | None) -> list[str]:
    graph, table = demo.graph, demo.table
    tests = (metrics["splits"]["test"] for metrics in demo)
    linked, alone, with_history, without_history, with_tables, without_tables, tumours = tests
    return [
        f"A generated web-like graph of {graph['rows']:,} sites with link farms, on {graph['run']['workers']} Ray "
        f"actors. A miss costs {_cost(graph)} false alarms.",
        "Figures on the test sites, whose generated labels no model saw:",
        "",
        *_table({"features alone (mlp)": alone, "with links (cascade)": linked}, graph["label_word"]),
        "",
        _change(alone, linked),
        "",
        f"{demo.transactions['rows']:,} generated card transactions, linked by card and merchant. A fraud is confirmed "
        "within 7 days.",
        "Figures on the latest ones, each scored on what was known before it:",
        "",
        *_table(
            {"own columns (mlp)": without_history, "with links (cascade)": with_history},
            demo.transactions["label_word"],
        ),
        "",
        _change(without_history, with_history),
        "",
        *_served(served),
        "",
        f"A generated bank in a SQLite file: {demo.database['rows']:,} payments, with accounts, customers and logins. "
        "`dist-cs init` drafted its job file.",
        "",
        *_table({"payments alone": without_tables, "with related tables": with_tables}, demo.database["label_word"]),
        "",
        _change(without_tables, with_tables, "other tables"),
        "",
        f"A real table: the {table['rows']} tumours of the Wisconsin Diagnostic Breast Cancer data. "
        f"A miss costs {_cost(table)} false alarms.",
        "",
        *_table({f"test rows ({table['method']})": tumours}, table["label_word"]),
        "",
        f"Open {out.rstrip('/')}/report.html, and those in transactions/ and database/. The files read are in input/."
        if out
        else "Add --out DIR to keep the report, the review queue and the input files.",
    ]


def _served(served: "Served") -> list[str]:
    likeliest = max(served.answers, key=lambda answer: answer["probability"])
    return [
        f"The last {len(served.answers)} were then scored live, one by one with reasons, in {1e3 * served.seconds:.1f} "
        f"ms each. {served.as_in_the_fit} got the very score of the batch.",
        f"The likeliest fraud among them is {likeliest['id']}, at {likeliest['probability']:.2f}:",
        *(f"  {reason['words']}" for reason in likeliest["reasons"]),
    ]


def _change(alone: "SplitMetrics", linked: "SplitMetrics", cause: str = "links") -> str:
    auroc = _figure(linked, "auroc") - _figure(alone, "auroc")
    auprc = _figure(linked, "auprc") - _figure(alone, "auprc")
    cost = _figure(linked, "mean_cost") / _figure(alone, "mean_cost") - 1
    return f"The {cause} changed AUROC by {auroc:+.3f}, AUPRC by {auprc:+.3f} and the cost of mistakes by {cost:+.0%}."


def _figure(split: "SplitMetrics", name: Figure) -> float:
    figure = split[name]
    assert figure is not None, "the demo has a cost, and test rows of both classes"
    return figure


def _cost(metrics: Metrics) -> str:
    low, high = metrics["cost"]["low"], metrics["cost"]["high"]
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"


def _table(splits: Mapping[str, "SplitMetrics"], word: str) -> list[str]:
    figures = dict(_FIGURES)
    if any(split["mean_cost"] is not None for split in splits.values()):
        figures["mean_cost"] = "cost/row"
    rows = [["", "labelled", word, *figures.values()]]
    for name, split in splits.items():
        shown = ("-" if split[key] is None else f"{split[key]:.3f}" for key in figures)
        rows.append([name, f"{split['n']:,}", f"{split['positives']:,}", *shown])
    return aligned(rows)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
