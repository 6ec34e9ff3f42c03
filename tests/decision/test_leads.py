"""Which rows are queued, worked out from margins alone."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from dist_cs.data.table import Table
from dist_cs.decision.calibration import Calibration
from dist_cs.decision.cutoffs import Cutoff
from dist_cs.decision.decider import Decider
from dist_cs.decision.leads import Leads, kept_columns
from dist_cs.decision.policy import Policy
from dist_cs.read.review import Review
from dist_cs.read.subsets import NONE, TEST, TRAIN
from tests.decision.strategies import quick

ROWS = st.lists(
    st.tuples(st.integers(-5, 5), st.integers(-1, 1), st.sampled_from([NONE, TRAIN, TEST]), st.booleans()), min_size=1
)


def leads_of(margins, labels, split, allowed, budget, rehearsal):
    ids = pa.array(np.arange(len(margins)))
    table = Table(ids=ids, features=pa.table({}), labels=labels.astype(np.int8), review=Review(allowed))
    decider = Decider(Calibration(), Cutoff(0.5, "even odds"))
    scores = decider.decide(table, margins.astype(float), split, Policy(budget=budget), rehearsal=rehearsal is not None)
    return Leads(table, scores, rehearsal)


@quick
@given(ROWS, st.integers(1, 8), st.sampled_from([None, "named test rows"]))
def test_a_budget_is_spent_on_allowed_leads_and_the_figures_ignore_what_is_allowed(rows, budget, rehearsal):
    margins, labels, split, allowed = map(np.array, zip(*rows, strict=True))
    leads = leads_of(margins, labels, split, allowed, budget, rehearsal)
    known = (labels >= 0) & (split == TRAIN)
    open_rows = np.flatnonzero(allowed & (~known if rehearsal else labels < 0))
    best = sorted(open_rows, key=lambda row: -margins[row])[:budget]
    assert leads.table()["id"].to_pylist() == best

    rank = leads.scores["rank"].to_numpy()
    assert leads.scores["flag"].to_pylist() == list(~known & (rank <= rank[best].max(initial=0)))
    assert leads.judged(budget) == leads_of(margins, labels, split, None, budget, rehearsal).scores


def test_a_kept_column_never_takes_the_name_of_another():
    kept = dict.fromkeys(["rank", "kept_rank", "amount"], pa.chunked_array([[1]]))
    table = Table(ids=pa.array([0]), features=pa.table({}), labels=np.zeros(1, np.int8), review=Review(kept=kept))
    assert list(kept_columns(table)) == ["kept_kept_rank", "kept_rank", "amount"]
