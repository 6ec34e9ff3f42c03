"""An earlier model, which a new fit is compared with on rows that neither learnt from."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.data.graph import Graph
from dist_cs.data.moments import moment_of
from dist_cs.data.table import Table
from dist_cs.data.task import HorizonTask
from dist_cs.decision.comparison import Against, compare
from dist_cs.decision.leads import ranked_rows
from dist_cs.decision.weighting import with_weights
from dist_cs.errors import InputError, silenced, warn
from dist_cs.read.review import Review
from dist_cs.read.subsets import NONE, TEST, TRAIN, VALID

if TYPE_CHECKING:
    from dist_cs.decision.estimator import Estimator

Rows = TypeVar("Rows", bound=Table)


@dataclass(frozen=True)
class Baseline:
    model: Estimator
    rows: Table  # those of the new fit, as this model reads them

    @classmethod
    def of(cls, model: Estimator, rows: Table) -> Baseline:
        """Refuse a model that cannot score these rows."""
        if not hasattr(model, "saved_split_"):
            raise InputError("against= takes a fitted model, such as dist_cs.load(RUN).")
        if model.saved_split_.by_seed:
            raise InputError(
                "The earlier model does not list the rows that trained it, so no test is sure to be new to it. Fit it "
                "again on its own files, or leave out --against."
            )
        if rows.classes is not None and str(rows.classes[1]) != str(model.costly_class_):
            raise InputError(
                f'The earlier model finds the class "{model.costly_class_}", and this fit the class '
                f'"{rows.classes[1]}". Give the same --positive.'
            )
        model.encoder_.check(rows.features)
        model.check_times(rows)
        # Both models get the same history. The very same object may be about to be fitted again.
        return cls(copy(model), rows.as_given())

    def fenced(self, table: Rows) -> Rows:
        """Return the rows of the new fit, such that none which this model learnt from becomes a test row."""
        rows = self.rows.held_as(table)
        self._check_question(table, rows)
        if table.looks_ahead:
            return table
        subsets = self.model.saved_split_.subsets_of(rows)
        if subsets is None:
            raise InputError(
                "These rows differ from those of the earlier fit, and one of the two has no ids, so there is no "
                "telling which of them trained it. Fit both with a column of ids, or leave out --against."
            )
        if self.model.saved_split_.until is not None:
            subsets = np.where(table.times < self.model.saved_split_.until, np.int8(TRAIN), subsets)
        seen = np.isin(subsets, (TRAIN, VALID))
        fair = ~seen & table.task.has_outcome(table)
        if table.timed:
            fair &= table.line.mature(table.now)
        if table.split is not None:
            fair &= table.split == TEST
        if not fair.any():
            raise InputError(
                f"No labelled {'row' if table.split is None else 'test row'} is new to the earlier model, so the two "
                "cannot be compared. Wait for more labels, or leave out --against."
            )
        if table.split is None:
            return replace(table, earlier_subsets=subsets)
        if not (lost := seen & (table.split == TEST)).any():
            return table
        warning = (
            f"{lost.sum():,} of the {np.count_nonzero(table.split == TEST):,} given test rows are not new to the "
            "earlier model, so they were left out of the test."
        )
        warn(warning)
        return replace(table, split=np.where(lost, np.int8(NONE), table.split), warnings=(*table.warnings, warning))

    def compared(self, new: Estimator, table: Table) -> Against:
        """Score the test rows of a finished fit with this model too. Both decide by the new one's policy."""
        where = {name: new.get_params()[name] for name in ("workers", "address")}
        self.model.set_params(**where)
        with silenced():  # warnings about this model's inputs would be taken for the new one's
            ours, theirs = self._at_test_moment(new, table) if table.looks_ahead else self._on_test_rows(new, table)
        queued = pc.is_in(ours["id"].cast(pa.large_string()), self.model.saved_split_.queued).to_numpy()
        return compare(ours, theirs, queued, new.policy().miss, new.policy().unit)

    def _on_test_rows(self, new: Estimator, table: Table) -> tuple[pa.Table, pa.Table]:
        leads, ranked = new.leads(table, new.scores_), ranked_rows(table)
        rows = self.rows.held_as(table).with_split(new.split_, new.saved_split_.rule)  # both read the same labels
        margins, placing = self.model.scoring(rows).placed(new.policy(), rehearsal=leads.rehearsal is not None)
        theirs = self.model.decider_.decide(
            replace(leads.rows, review=Review()),
            margins[ranked],
            new.split_[ranked],
            new.policy(),
            rehearsal=leads.rehearsal is not None,
            placing=placing,
        )
        tested = (new.split_[ranked] == TEST) & table.task.has_outcome(leads.rows)
        ours = leads.judged(new.budget)
        if placing is not None and new.budget is not None and leads.rows.review.allowed is not None:
            scoring = new.scoring(table.with_split(new.split_, new.saved_split_.rule))
            own, placing = scoring.placed(new.policy(), rehearsal=leads.rehearsal is not None)
            ours = new.decider_.decide(leads.rows, own[ranked], new.split_[ranked], new.policy(), placing=placing)
        return with_weights(ours, leads.rows.weights_of()).filter(tested), theirs.filter(tested)

    def _at_test_moment(self, new: Estimator, table: Table) -> tuple[pa.Table, pa.Table]:
        assert new.past_scores_ is not None
        start = _test_moment(table)
        moment = moment_of(cast(Graph, replace(table, review=Review())), start)
        margins, placing = self.model.scoring(self.rows.held_as(table).before(start)).placed(
            new.policy(), rehearsal=False
        )
        theirs = moment.judged(self.model.decider_.decide(moment.graph, margins, None, new.policy(), placing=placing))
        return new.past_scores_.filter(pc.field("split") == "test"), theirs

    def _check_question(self, table: Table, rows: Table) -> None:
        if table.no_test:
            raise InputError("--against compares the models on test rows, but --no-test leaves none. Leave out one.")
        task, until = self.model.task_, self.model.saved_split_.until
        alike = type(task) is type(table.task)
        if alike and isinstance(task, HorizonTask):
            alike = table.line.clock.duration(task.horizon, "--horizon") == table.line.horizon
        if not alike:
            raise InputError(
                "The earlier model was fitted with another --time or --horizon, so no test is fair to both. Give the "
                "same ones, or leave out --against."
            )
        if not rows.ids.equals(table.ids):
            raise InputError("The earlier model finds other rows in these files. Give the input flags that it had.")
        if isinstance(task, HorizonTask) and until is not None and until > _test_moment(table):
            words = table.line.clock.words
            raise InputError(
                f"The earlier model learnt from what happened until {words(until)}, but the test period "
                f"starts at {words(_test_moment(table))}. Wait for more data, or leave out --against."
            )


def _test_moment(table: Table) -> float:
    assert table.line.horizon is not None
    return table.now - table.line.horizon
