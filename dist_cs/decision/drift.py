"""Whether later rows are fit for a model. What would change its inputs is refused, and mere drift is warned of."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from dist_cs.data.graph import Graph
from dist_cs.data.related_spans import check_tables
from dist_cs.data.spellings import check_spellings
from dist_cs.data.table import Table
from dist_cs.decision.profile import Profile, drift_warnings
from dist_cs.decision.pu_calibration import bound_warnings
from dist_cs.errors import InputError
from dist_cs.messages import shown

if TYPE_CHECKING:
    from dist_cs.decision.estimator import Estimator

_FEWEST_CASES = 5
_LOST = 0.1  # with a smaller share of the fit's cases, the labels are taken to be missing, and not to be overturned


def check_rows(model: Estimator, table: Table) -> list[str]:
    """Refuse times, links and labels that are unlike the fit's. Return warnings about the rows and their scores."""
    warnings, profile = bound_warnings(model.base_rate) if model.decider_.pu_calibration else [], model.decider_.profile
    new = model.new_rows(table)
    model.check_times(table)
    warnings += check_tables(profile.tables, table)
    if model.reads_others_ and profile.span is not None:
        profile.span.check_history(table)
        _check_cases(model, table, profile)
    if isinstance(table, Graph) and table.links and profile.costly_share is not None:
        unseen = new if table.timed else ~model.saved_split_.labelled(table)
        check_spellings(table.with_link_values(), unseen, profile.twins)
    if model.reads_others_ and profile.weights and isinstance(table, Graph) and len(table.weights):
        warnings += profile.weights.warnings(table)
    return warnings + drift_warnings(profile, table, np.flatnonzero(new))


def predates_fit(table: Table, profile: Profile) -> bool:
    """Say whether this is the data of an earlier day, on which some of the fit's labels had not yet arrived."""
    return bool(profile.span and table.verdicts is not None and table.now <= profile.span.last)


def _check_cases(model: Estimator, table: Table, profile: Profile) -> None:
    """Refuse rows that have lost the cases which the fit knew among them, since those are inputs."""
    if not model.uses_labels_ or not table.task.by_time or predates_fit(table, profile):
        return
    known, label = model.saved_split_.labelled(table), table.schema.label or "label"
    expected = (profile.costly_share or 0) * known.sum()
    found = np.count_nonzero(known & (table.labels == 1))
    # Only if nearly all the fit's rows are here is it known how many cases they hold. A verdict that was
    # overturned is not lost, so only rows that have none can have held the missing cases.
    whole = known.sum() > 0.9 * len(model.saved_split_.labelled_ids)
    undecided = np.count_nonzero(known if table.verdicts is None else np.delete(known, table.verdicts.rows))
    lost = found < _LOST * expected or (whole and 2 * min(undecided, expected - found) > expected)
    if lost and expected >= _FEWEST_CASES and not table.schema.trusts(label):
        raise InputError(
            f"The fit knew about {expected:,.0f} cases among these {'rows' if table.timed else 'nodes'}, but "
            f"{found:,} are labelled so now, and the scores rest on them. Give all the labels so far with "
            f"--labels. If these are all, give --trust {shown(label)}."
        )
