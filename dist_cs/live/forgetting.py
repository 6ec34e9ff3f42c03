"""Forget a state's old rows."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from dist_cs.errors import InputError, warn
from dist_cs.live.ledger import Ledger
from dist_cs.live.model import RowModel
from dist_cs.live.monitor import lacks
from dist_cs.run.models import load_with_kind
from dist_cs.run.notices import gathering
from dist_cs.store.location import Place


def forget_job(saved: Place, state: Place, before: Any, trust: Sequence[str] | None) -> int:
    model = RowModel(load_with_kind(saved, to_score=True)[1], trust)
    with gathering(), closing(Ledger(model, state, starts=False)) as ledger:
        return forget(ledger, before)


def forget(ledger: Ledger, before: Any) -> int:
    """Delete the rows from before a time, or all those of a table with no times, and return how many there were."""
    reader, history = ledger.reader, ledger.folder.history
    if reader.schema.time is None:
        if before is not None:
            raise InputError(
                "The model's rows have no times, so they can only be forgotten all at once. Leave out --before."
            )
        return ledger.forget(None)
    if before is None:
        raise InputError("Say with --before which rows to forget, as a time such as those of the rows.")
    moment = reader.moment(before, "--before")
    if history is not None and history.rows and moment > history.present:
        raise InputError(
            f"--before is later than the newest row, of {reader.clock.words(history.present)}, so nothing would be "
            "left. Give an earlier time, or to start afresh, delete the state's folder."
        )
    count = ledger.forget(moment)
    for message in lacks(ledger):
        warn(message)
    return count
