"""Whether a model can be relied on, in plain words, with whatever speaks against that."""

import math

from scipy.special import bdtrc, ndtr

from dist_cs.decision.figures import SplitMetrics
from dist_cs.messages import counted, shown
from dist_cs.report import words
from dist_cs.report.record import Finding, Metrics, RunVerdict

# How often luck alone may do as well. Two tests are made, so one model in a hundred passes on shuffled labels.
PROVEN, DOUBTFUL = 0.005, 0.025
_TUNED = 0.001  # the same for rows that chose the model, on which luck goes further
_FEWEST = 5  # rows of a class, below which a test that finds nothing says nothing
_PROMISING = 0.7  # an AUROC that a small test cannot dismiss
_WEAK_AUROC, _WEAK_LIFT = 0.6, 2.0


def verdict_of(metrics: Metrics) -> RunVerdict:
    """Judge a run by its test rows or, if it has none, by what its fit found on the validation rows."""
    test, word = metrics["splits"]["test"], metrics["label_word"]
    if test["auroc"] is None:
        finding, grounds = _untested(metrics)
    else:
        finding, grounds = finding_of(test), _grounds(test, word)
    headlines: dict[Finding, str] = {
        "better than chance": f"This model finds {word} rows better than chance",
        "unclear": "This model may be no better than chance",
        "no better than chance": "This model is no better than chance",
        "not tested": "This model is not tested on these rows",
    }
    headline, caveats = headlines[finding], _caveats(metrics)
    if finding == "no better than chance":
        caveats.insert(0, "Do not act on this queue. Check that the labels belong to their rows, or add other inputs.")
    elif finding == "unclear":
        caveats.insert(0, "Luck alone could give this result. Label more rows before you rely on the queue.")
    elif finding == "better than chance":
        caveats += _blind_segments(metrics)
        if cheaper := _cheaper_rule(metrics):
            headline += ", but its flags do not pay"
            caveats.insert(0, f"On the test rows, {cheaper} costs no more than these flags.")
        elif _is_weak(test):
            headline += ", but only just"
    return {"finding": finding, "headline": headline, "grounds": grounds, "caveats": caveats}


def finding_of(test: SplitMetrics) -> Finding:
    """Say whether the ranking of these labelled rows, or their flags, are beyond luck."""
    if test["auroc"] is None:
        return "not tested"
    rows, positives = test["n"], test["positives"]
    luck = ndtr(-deviations(test["auroc"], rows, positives))
    if test["caught"]:  # a model may find one kind of case very well, and rank the rest at random
        luck = min(luck, bdtrc(test["caught"] - 1, test["flagged"], positives / rows))
    return finding_from(luck, test["auroc"], min(positives, rows - positives))


def finding_from(luck: float, auroc: float, rarer: int) -> Finding:
    """`luck` is the chance of doing as well at random, and `rarer` counts the rows of the rarer class."""
    if luck < PROVEN:
        return "better than chance"
    if luck < DOUBTFUL or rarer < _FEWEST or auroc > _PROMISING:
        return "unclear"
    return "no better than chance"


def deviations(auroc: float, rows: int, positives: int) -> float:
    """Return how many standard deviations an AUROC lies above that of random scores (Mann and Whitney's test)."""
    return (auroc - 0.5) / math.sqrt((rows + 1) / (12 * positives * (rows - positives)))


def _grounds(test: SplitMetrics, word: str) -> str:
    start = f"Of {counted(test['n'], 'test row')}, {test['positives']:,} turned out to be {word}."
    flags = "The model flagged none of them."
    if test["flagged"]:
        at_random = words.expected(test["flagged"] * test["positives"] / test["n"])
        flags = (
            f"The model flagged {test['flagged']:,} and caught {test['caught']:,}, where as many flags at random would "
            f"catch about {at_random}."
        )
    return f"{start} {flags} Its ranking has an AUROC of {test['auroc']:.3f}, where chance gives 0.5 and perfect is 1."


def _untested(metrics: Metrics) -> tuple[Finding, str]:
    grounds = "No row here has a test label"
    if count := metrics["splits"]["test"]["n"]:
        grounds = f"The {counted(count, 'test row')} here {'is' if count == 1 else 'are all'} of one class"
    grounds += ", so the figures are what the model expects, and not what was found."
    scores = [auroc for stage in metrics["stages"] if stage["kept"] and (auroc := stage.get("valid_auroc")) is not None]
    rows = metrics["sample_rows"]
    positives = round(rows * metrics["sample_rate"])
    if not scores or not 0 < positives < rows:
        return "not tested", grounds
    best = max(scores)
    grounds += f" On the rows that tuned it, which flatter it, its best AUROC was {best:.3f}, where chance gives 0.5."
    luck = ndtr(-deviations(best, rows, positives))
    if luck < _TUNED:
        return "not tested", grounds
    return finding_from(max(luck, PROVEN), best, min(positives, rows - positives)), grounds


def _is_weak(test: SplitMetrics) -> bool:
    lift = (test["precision"] or 0) * test["n"] / test["positives"]
    return (test["auroc"] or 0) < _WEAK_AUROC and lift < _WEAK_LIFT


def _cheaper_rule(metrics: Metrics) -> str | None:
    """Name the rule that needs no model and did as well on the test rows, if one did."""
    mistakes = metrics["mistakes"]
    if mistakes is None or not mistakes["measured"]:
        return None
    cost, rule = min((mistakes["flagging_none"], "doing nothing"), (mistakes["flagging_all"], "flagging every row"))
    return rule if cost <= mistakes["these_flags"] else None


def _blind_segments(metrics: Metrics) -> list[str]:
    return [
        f"Where {shown(column)} is {'blank' if one['value'] is None else shown(one['value'])}, the model is no better "
        "than chance."
        for column, segments in metrics.get("by", {}).items()
        for one in segments
        if not one["pooled"]
        and one["test"]["positives"] >= words.FEW
        and finding_of(one["test"]) == "no better than chance"
    ]


def _caveats(metrics: Metrics) -> list[str]:
    test, word, caveats = metrics["splits"]["test"], metrics["label_word"], words.rehearsal(metrics)
    if (against := metrics.get("against")) and against["verdict"] == "worse":
        caveats.append("The earlier model did better on the same test rows.")
    if 0 < test["positives"] < words.FEW:
        caveats.append(f"The test has only {counted(test['positives'], f'{word} row')}, so its figures are rough.")
    if metrics["positives_only"]:
        caveats.append(words.BOUNDS)
    elif (count := round(metrics["sample_rows"] * metrics["sample_rate"])) < words.FEW:
        caveats.append(
            f"The probabilities rest on only {counted(count, f'{word} row')}, so expected figures are rough."
        )
    return caveats
