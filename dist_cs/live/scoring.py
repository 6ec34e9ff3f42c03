"""`Live`, which scores rows that are given as mappings."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from typing import TYPE_CHECKING, Any, NotRequired, Self, TypedDict, overload

from dist_cs.decision.costs import CostLike
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.explainer import Reason
from dist_cs.decision.monitoring import Check
from dist_cs.errors import InputError, warn
from dist_cs.live.columns import each
from dist_cs.live.forgetting import forget
from dist_cs.live.ledger import Ledger, Taken
from dist_cs.live.model import RowModel
from dist_cs.live.monitor import lacks, watch
from dist_cs.messages import shown
from dist_cs.read.formats.frames import as_table
from dist_cs.run.models import deciding, load_with_kind
from dist_cs.store.location import Place

if TYPE_CHECKING:
    from starlette.applications import Starlette

MOST_REASONS = 100
WATCHED = 2_000  # of the latest rows, which are compared with the fit's


class Answer(TypedDict):
    id: Any
    probability: float
    flag: bool
    late: bool
    reasons: NotRequired[list[Reason]]


class Live:
    """Score rows as they happen. Rows in order of time get the scores of a batch run.

    Args:
        model: The folder of a fit, or a fitted model, of timed rows or of a plain table.
        state: A folder that keeps the rows, labels and answers so far. It is made if need be, and has one writer.
        max_gap: How far past the newest row a row may be, such as "30d". By default a tenth of the fit's span.
        trust: Name the time column to allow less history than the fit had, a link to allow values that seem to be
            spelt in another way, or a related table to allow that it is short or empty.
        cost, cost_column, threshold, base_rate, review_cost: These replace the model's way to decide, as in `predict`.

    Example:
        >>> import tempfile
        >>> from dist_cs import CIHL, Live, Table
        >>> rows = {"amount": list(range(200)), "fraud": [row > 150 or row % 9 == 0 for row in range(200)]}
        >>> table = Table.read(rows, label="fraud")
        >>> with tempfile.TemporaryDirectory() as state, Live(CIHL(cost=5, trees=10).fit(table), state) as live:
        ...     live.score({"id": "t9", "amount": 180})["flag"]
        True
    """

    def __init__(
        self,
        model: Place | Estimator,
        state: Place,
        *,
        max_gap: Any = None,
        trust: str | Sequence[str] | None = None,
        cost: CostLike | None = None,
        cost_column: str | None = None,
        threshold: float | None = None,
        base_rate: float | None = None,
        review_cost: float | None = None,
    ) -> None:
        estimator = copy(model) if isinstance(model, Estimator) else load_with_kind(model, to_score=True)[1]
        estimator._check_fitted()
        settings = {"cost": cost, "cost_column": cost_column, "threshold": threshold, "base_rate": base_rate}
        settings["review_cost"] = review_cost
        given = {name: value for name, value in settings.items() if value is not None}
        rows = RowModel(deciding(estimator, given), trust)
        if rows.cutoff is None:
            raise InputError(
                "The model was fitted with --budget, which settles a whole queue and not one row, and it holds no "
                "record of where that budget ran out. Give --threshold, or fit again."
            )
        self.cutoff = rows.cutoff
        """The probability above which a row is flagged, and where it comes from, in words."""
        if rows.policy.budget is not None:
            warn(
                f"A budget settles a whole queue, so single rows are flagged above {self.cutoff.threshold:.4g}, "
                f"{self.cutoff.source}. Give --threshold to choose another cut-off."
            )
        self.ledger, self._has_looked = Ledger(rows, state, max_gap), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Write a snapshot, so that the next start is short, and let the state go. Without this nothing is lost."""
        self.ledger.close()

    @overload
    def score(self, rows: Mapping[str, Any], *, reasons: int = ..., remember: bool = ...) -> Answer: ...
    @overload
    def score(self, rows: Sequence[Mapping[str, Any]], *, reasons: int = ..., remember: bool = ...) -> list[Answer]: ...

    def score(self, rows: Any, *, reasons: int = 0, remember: bool = True) -> Answer | list[Answer]:
        """Return the `id`, `probability`, `flag` and `late` of a row, or of each in a list, once they are on the disk.

        A list or a data frame is taken in order of time, and whole or not at all. `reasons` adds that many, and with
        `remember=False` nothing changes. A row that was scored before gets the same answer again.
        """
        if type(reasons) is not int or not 0 <= reasons <= MOST_REASONS:
            raise InputError(f"reasons must be a whole number from 0 to {MOST_REASONS}, not {shown(reasons)}.")
        several = _several(rows)
        if several is None:
            return self._score([rows], reasons, remember)[0]
        with _uncollected():
            return self._score(several, reasons, remember)

    def _score(self, rows: Sequence[Any], reasons: int, remember: bool) -> list[Answer]:
        ledger, typed = self.ledger, self.ledger.reader.read(rows)
        with ledger.together():
            taken = ledger.take(typed, remember=remember)
            answers: list[Answer] = [
                {"id": id, "probability": probability, "flag": flag, "late": late}
                for id, probability, flag, late in zip(
                    typed.ids, taken.probability, taken.flag, taken.late, strict=True
                )
            ]
            for answer, one in zip(answers, taken.rows(), strict=True) if reasons else ():
                answer["reasons"] = ledger.reasons(one, reasons)
            warnings = [] if self._has_looked or not (remember and typed) else lacks(ledger)
        self._has_looked |= remember and bool(typed)
        for message in warnings:
            warn(message)
        return answers

    def label(self, id: Any, label: Any = None, time: Any = None) -> Taken:
        """Take the label of an earlier row. It counts from its `time`, or else from the present, and may be overturned.

        For many, give a list of mappings with `id`, `label` and perhaps `time`. The result says how many were `taken`,
        and lists the `unknown` ids.
        """
        several = _several(id) if label is None else None
        given = [{"id": id, "label": label, "time": time}] if several is None else several
        with _uncollected():
            labels = each(self.ledger.reader.read_label, given)
            with self.ledger.together():
                taken = self.ledger.take_labels(labels)
            del labels
        if taken["unknown"] and several is None:
            warn(f"No row of the state has the id {shown(id)}, so its label was not taken.")
        return taken

    def add(self, table: str, rows: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> int:
        """Take a row of a related table, or a list of them, and return how many. A repeated one does nothing.

        Each counts for the rows that are scored after it has come, from its own time on.
        """
        related, several = self.ledger.model.table(table), _several(rows)
        typed = related.read([rows] if several is None else several)
        with self.ledger.together():
            self.ledger.take_related(related, typed)
        return len(typed)

    def checks(self) -> list[Check]:
        """Compare the latest rows with the fit's: those since the state was opened, or if there are none, any."""
        with self.ledger.together():
            rows = self.ledger.log.last_rows(WATCHED)
            return watch(self.ledger, [row for row in rows if row.arrival > self.ledger.opened_at] or rows)[0]

    def forget(self, before: Any = None) -> int:
        """Delete the rows from before a time with their labels and their part in the history. Return how many.

        As much history as the fit had must be left. A plain table's rows may have no times. Leave the time out,
        and all are deleted.
        """
        return forget(self.ledger, before)

    def application(self, token: str | None = None, *, loopback: bool | None = None) -> "Starlette":
        """Return the ASGI application that `dist-cs serve` runs. It closes this state when it shuts down.

        Clients must send any `token`. Unless `loopback` says otherwise, one with no token answers only requests that
        name this machine as their host.
        """
        from dist_cs.live.service import application

        self.ledger.check_history()
        self.ledger.warm_up()
        return application(self, token, loopback=token is None if loopback is None else loopback)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Pause the garbage collector. A list's many small objects would count as old, and bring on full collections."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _several(given: Any) -> Sequence[Any] | None:
    """Return the entries of a list, a data frame or an Arrow table, or None for a single one."""
    if type(given) is dict:
        return None
    if isinstance(given, list | tuple):
        return given
    if not hasattr(type(given), "columns"):
        return None
    table = as_table(given, "the rows")  # one that was made from a filtered pandas frame holds its unnamed index
    return table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")]).to_pylist()
