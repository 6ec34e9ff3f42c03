"""Compare some of a state's rows with the fit's."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dist_cs.decision.monitoring import Check, NewRows, compare, later_than_fit, share_from
from dist_cs.live.ledger import Ledger
from dist_cs.live.rows import RowReader
from dist_cs.live.runs import LoggedRow, TypedRows
from dist_cs.messages import listed


def watch(ledger: Ledger, logged: Sequence[LoggedRow]) -> tuple[list[Check], list[str]]:
    """Return the comparisons of these rows, or of those among them that are later than the fit's, and any warnings."""
    model, history, profile = ledger.model, ledger.folder.history, ledger.model.decider.profile
    times = np.array([row.time for row in logged], np.float64)
    new = np.flatnonzero(later_than_fit(times, profile, np.ones(len(logged), bool))).tolist()
    typed = model.reader.reread([logged[place] for place in new])
    threshold = model.cutoff.threshold if model.cutoff else None
    flags = [logged[place].flag if threshold is None else logged[place].probability > threshold for place in new]
    rows = NewRows(len(flags), int(sum(flags)), threshold, feature_columns(model.reader, typed), model.reader.clock)
    if history is not None and len(new):
        start, delay = float(times[new].min()), history.delay or 0.0
        first_seen = {link: [history.first_seen(link, one) for one in typed.cells[link]] for link in model.links}
        rows = rows._replace(
            start=start, unseen={link: share_from(np.array(some), start) for link, some in first_seen.items()}
        )
        if model.estimator.uses_labels_:
            newest = max(ledger.log.newest_label(history.present, delay), ledger.log.first_time + delay)
            rows = rows._replace(label_age=max(history.present - newest, 0.0))
    return compare(rows, model.decider.usual, profile, model.policy)


def lacks(ledger: Ledger) -> list[str]:
    """Warn of what the state lacks of the history that the model was fitted on."""
    model, history, profile = ledger.model, ledger.folder.history, ledger.model.decider.profile
    if history is None or not history.rows or not (model.history and model.history.features):
        return []
    clock, first, warnings = model.reader.clock, ledger.log.first_time, []
    if profile.span is not None and profile.span.is_short(first, history.present):
        warnings.append(
            f"The state holds less history than the fit's {clock.span_words(profile.span.last - profile.span.first)}: "
            f"its first row is of {clock.words(first)}. Counts and ages are then smaller than the model is used to, so "
            "the scores may be off until it has as much. `dist-cs predict --state` starts a state from earlier rows."
        )
    if ledger.empty_tables:
        warnings.append(
            f"The state has no rows of the related table {listed(ledger.empty_tables, 12)}, on which the scores rest. "
            "Give those before the rows that are to be scored."
        )
    for name, (_, newest) in history.related.items():
        if newest is not None and name in profile.tables and model.tables[name].streams:
            warnings += profile.tables[name].staleness(name, np.array([newest]), clock, history.present)
    return warnings


def feature_columns(reader: RowReader, rows: TypedRows) -> pa.Table:
    """Return the typed features of some rows as a table holds them."""
    columns = {}
    for name in [name for name in reader.columns if name not in reader.links]:
        values = reader.values(rows, name)
        if name in reader.texts:
            columns[name] = pa.array([value if value is None else str(value) for value in values], pa.string())
        else:
            columns[name] = pa.array(values, pa.float64())
    return pa.table(columns)
