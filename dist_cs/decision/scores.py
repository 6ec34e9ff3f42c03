"""The score table: the columns of scores.parquet."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.data.table import Table
from dist_cs.decision.policy import Policy
from dist_cs.errors import RunError
from dist_cs.metrics import expected_savings
from dist_cs.read.subsets import LATER, NAMES, NONE, TEST, TRAIN, VALID


class Placing(NamedTuple):
    """Where some rows stand among more rows than these."""

    rank: np.ndarray
    last: int  # the rank at which a budget runs out


def known_rows(labels: np.ndarray, split: np.ndarray | None) -> np.ndarray:
    """Mark the rows whose label needs no review: those labelled, unless a split holds them back."""
    labelled = labels >= 0
    return labelled if split is None else labelled & np.isin(split, (TRAIN, VALID, LATER))


def candidates(table: Table, known: np.ndarray, *, rehearsal: bool) -> np.ndarray:
    """Mark the rows that could be leads: those with no verdict or, in a rehearsal, all that are not known."""
    return ~known if rehearsal else ~table.has_verdict


def may_queue(table: Table, known: np.ndarray, *, rehearsal: bool) -> np.ndarray:
    """Mark those of the `candidates` that --only and --exclude allow."""
    rows = candidates(table, known, rehearsal=rehearsal)
    return rows if table.review.allowed is None else rows & table.review.allowed


def last_lead(rank: np.ndarray, budget: int | None) -> int:
    """Return the rank at which a budget runs out, given those of the rows that may be queued, or 0 if none may."""
    return 0 if budget is None else int(np.sort(rank)[:budget].max(initial=0))


def within_budget(rank: np.ndarray, known: np.ndarray, last: int) -> np.ndarray:
    """Return the flags under a budget. Test rows above the last lead are flagged too, and so can measure it."""
    return np.asarray(~known & (rank <= last))


def best_first(margins: np.ndarray, savings: np.ndarray | None, ties: np.ndarray | None) -> np.ndarray:
    """List the rows by the largest saving, if there are any, and then by margin.

    Equals keep the order in which `ties` lists the rows, or else that of the input.
    """
    order = np.arange(len(margins)) if ties is None else ties
    return order[np.lexsort([-margins[order]] if savings is None else [-margins[order], -savings[order]])]


def ranks(margins: np.ndarray, savings: np.ndarray | None = None, ties: np.ndarray | None = None) -> np.ndarray:
    """Return each row's place in `best_first`, from 1."""
    result = np.empty(len(margins), dtype=np.int64)
    result[best_first(margins, savings, ties)] = np.arange(1, len(margins) + 1)
    return result


def score_table(
    table: Table,
    margins: np.ndarray,
    probabilities: np.ndarray,
    split: np.ndarray | None,
    policy: Policy,
    threshold: float | None,
    *,
    rehearsal: bool,
    placing: Placing | None = None,
) -> pa.Table:
    """Return a row per input row, in input order. Ranks come from the margins, which calibration cannot squash.

    `threshold` is None where the policy's budget or cost column settles the flags.
    """
    if not np.isfinite(margins).all():
        raise RunError(f"The model gave {np.count_nonzero(~np.isfinite(margins)):,} rows a score that is not finite.")
    known, costs = known_rows(table.labels, split), policy.row_costs(table)
    # A row with no label can neither train nor validate, whatever the split file says.
    subsets = np.full(len(table), NONE)
    if split is not None:
        subsets = np.where((known & (split != LATER)) | (split == TEST), split, NONE)
        if table.schema.positives_only:  # but here it stands in for the other class
            subsets = np.where(split == LATER, NONE, split)
    own: dict[str, np.ndarray] = {}
    if costs is not None and policy.cost_column is not None:
        middle = costs[0] + (costs[1] - costs[0]) / 2
        own = {"cost": middle, "expected_saving": expected_savings(probabilities, middle, policy.unit)}
    if placing is None:
        rank = ranks(margins, own.get("expected_saving"), table.order if table.timed else None)
        placing = Placing(rank, last_lead(rank[may_queue(table, known, rehearsal=rehearsal)], policy.budget))
    if policy.budget is not None:
        flags = within_budget(placing.rank, known, placing.last)
    else:
        flags = probabilities > (policy.unit / (policy.unit + own["cost"]) if threshold is None else threshold)
    columns = {
        "id": table.ids,
        "rank": placing.rank,
        "probability": pa.array(probabilities, pa.float64()),
        "flag": flags,
        "known": known,
        "label": pa.array(table.labels, pa.int8(), mask=table.labels < 0),
        "split": pa.array(NAMES, pa.string()).take(subsets),
        **own,
    }
    if costs is not None and policy.cost is not None and policy.cost.low < policy.cost.high:
        low, high = (cost / policy.unit for cost in costs)
        columns["flag_holds"] = np.where(flags, probabilities > 1 / (1 + low), probabilities <= 1 / (1 + high))
    return pa.table(columns)


def labelled_in(scores: pa.Table, split: str) -> pa.Table:
    return scores.filter(pc.and_(pc.equal(scores["split"], split), scores["label"].is_valid()))


def against_the_rest(scores: pa.Table) -> pa.Table:
    """Return scores to judge under --positives-only. In a subset with confirmed cases, unlabelled rows count as 0."""
    subsets = scores["split"].filter(pc.equal(scores["label"], 1)).drop_null().unique()
    labels = pc.if_else(pc.is_in(scores["split"], subsets), scores["label"].fill_null(0), scores["label"])
    return scores.set_column(scores.column_names.index("label"), "label", labels)


def miss_costs(scores: pa.Table, common: float | None) -> np.ndarray | None:
    """Return what missing each row would cost: its own cost if the rows have one, or else the common cost."""
    if "cost" in scores.column_names:
        return np.asarray(scores["cost"].to_numpy())
    return None if common is None else np.full(len(scores), float(common))
