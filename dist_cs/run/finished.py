"""The results of a finished run, so that `explain` gives a row the rank, the flag and the case that the run gave it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.leads import Leads, ranked_rows
from dist_cs.read.review import FLAGGED
from dist_cs.run.contents import METRICS, SCORES, results_in
from dist_cs.run.inputs import Inputs
from dist_cs.run.models import RULES
from dist_cs.store.location import Location, Place, reading

_SAME = 1e-4  # probabilities that differ by less are one, worked out twice


@dataclass(frozen=True)
class FinishedRun:
    metrics: dict[str, Any]
    scores: pa.Table
    """Of the rows that were asked about, in their order."""
    queue: pa.Table
    """The id, the rank and the case of each of its rows."""

    @classmethod
    def of(cls, folder: Place, table: Table) -> Self | None:
        """Return the results in a folder, if it has any and they rank all these rows."""
        place, ids = Location.of(folder), table.ids.filter(ranked_rows(table))
        with reading(place):
            names = results_in(place) if place.is_folder() else []
            if FLAGGED not in names:
                return None
            try:
                listed = pyarrow.csv.read_csv(
                    pa.BufferReader((place / FLAGGED).read()),
                    parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
                    convert_options=pyarrow.csv.ConvertOptions(
                        include_columns=["rank", "case"], column_types={"rank": pa.int64(), "case": pa.int64()}
                    ),
                )
                scores = _scores_of(place / SCORES, ids, listed["rank"].combine_chunks())
            except (FileNotFoundError, KeyError, ValueError):  # a reviewer has moved or rewritten one
                return None
            metrics = json.loads((place / METRICS).read())
        queue = scores.select(["id", "rank"]).join(listed.drop_null(), "rank", join_type="inner").sort_by("rank")
        if scores["id"].type != ids.type or (rows := pc.index_in(ids, scores["id"].combine_chunks())).null_count:
            return None
        return cls(metrics, scores.take(rows), queue) if len(queue) == metrics["queued"] else None

    def decided_as(self, model: Estimator, settings: Mapping[str, Any]) -> bool:
        """Say whether the flags that `settings` has, if any, ask for the decisions which the run made."""
        if not settings.keys() & {*RULES, "base_rate", "review_cost"}:
            return True
        cost = model.policy().cost
        asked = {name: getattr(model, name) for name in ("cost_column", "budget", "base_rate", "review_cost")}
        asked |= {"threshold": model.threshold_, "cost": {"low": cost and cost.low, "high": cost and cost.high}}
        return all(self.metrics.get(name) == value for name, value in asked.items())

    def with_labels(self, table: Table, inputs: Inputs) -> Table:
        """Return the rows with the labels that the run knew, unless they come with labels or a split of their own."""
        given = inputs.prepared or inputs.options.keys() & {"labels", "splits", "split"}
        if (
            given
            or table.verdicts is not None
            or len(table) != len(self.scores)
            or not pc.any(self.scores["known"]).as_py()
        ):
            return table
        return replace(table, labels=self.scores["label"].fill_null(-1).to_numpy(), split=None)

    def agrees_with(self, leads: Leads) -> bool:
        """Say whether these are the run's own data, as scored again."""
        ours, rows = self.scores, pc.index_in(self.scores["id"], leads.scores["id"].combine_chunks())
        if leads.counts().rows != self.metrics["rows"] or rows.null_count:
            return False
        theirs, allowed = leads.scores.take(rows), leads.rows.review.allowed
        if allowed is not None and not allowed[np.asarray(rows)][np.isin(ours["rank"], self.queue["rank"])].all():
            return False
        alike = all(ours[name].equals(theirs[name]) for name in ("label", "known"))
        return alike and np.allclose(ours["probability"], theirs["probability"], rtol=0, atol=_SAME)


def _scores_of(place: Location, ids: pa.Array, ranks: pa.Array) -> pa.Table:
    """Return the scores with these ids or ranks. They may be in parts, which are read one at a time."""
    found, names = [], ids.cast(pa.large_string())
    for file in [place / name for name in place.names()] if place.is_folder() else [place]:
        part = pq.read_table(pa.BufferReader(file.read()))
        found.append(part.filter(pc.or_(pc.is_in(part["id"].cast(names.type), names), pc.is_in(part["rank"], ranks))))
    return pa.concat_tables(found)
