"""A state's folder: its lock, its log, and the snapshot that keeps a restart short."""

import hashlib
import logging
import shutil
import sqlite3
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dist_cs.errors import InputError, RunError
from dist_cs.live.history import KeptHistory, LiveHistory
from dist_cs.live.log import NAME, Log
from dist_cs.live.model import RowModel
from dist_cs.read.options import NO_ZONE
from dist_cs.store.archive import read_state, write_state
from dist_cs.store.claims import locked
from dist_cs.store.location import Location, Place
from dist_cs.store.records import from_state, to_state

log = logging.getLogger(__name__)

SNAPSHOT = "snapshot"
_KIND = "snapshot of a history"
_HAS_HISTORY = "keeps a history"
_BETWEEN = 50_000  # rows and labels between two snapshots, or as many as there are keys if that is more


@dataclass(frozen=True)
class Snapshot:
    made_by: str
    """A digest of the model, and of where this release puts each of its cells."""
    arrival: int
    mark: str
    """Of the log at that arrival."""
    history: KeptHistory


class StateFolder:
    """An open state. Only one that `writes` holds the lock, and one that does not sees the log as it was opened."""

    def __init__(self, place: Place, model: RowModel, *, writes: bool, starts: bool) -> None:
        """If it `starts`, a state is made where there is none."""
        self.location, self._model, self._writes = Location.of(place), model, writes
        if not self.location.is_local:
            raise InputError(f"--state {self.location} is not on this machine. Give a folder on a local disk.")
        self._path, self._stack = Path(self.location.path), ExitStack()
        if not starts and not (self._path / NAME).exists():
            raise InputError(f"There is no state in {self.location}. `dist-cs predict` starts one from a file of rows.")
        self._plan = model.plan
        self._writing: Future[None] | None = None
        self._unsaved = 0
        self.history: LiveHistory | None = None
        with ExitStack() as stack:
            try:
                self._open(stack)
            except (OSError, sqlite3.Error) as error:
                raise self.fault(error) from error
            self._stack = stack.pop_all()

    def _open(self, stack: ExitStack) -> None:
        if self._path.exists() and not (self._path / NAME).exists() and (self._path.is_file() or self._foreign()):
            raise InputError(
                f"{self.location} holds other files, and no state of dist-cs. Give a new folder as --state."
            )
        if self._writes:
            self._path.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(locked(self.location, wait=False))
            except InputError:
                raise InputError(
                    f"The state {self.location} is in use, and takes one writer at a time. Stop the other, or send the "
                    "rows and labels to it. `dist-cs predict` with neither only reads, and may run beside it."
                ) from None
        self._thread = stack.enter_context(ThreadPoolExecutor(1, "dist-cs-snapshot"))
        snapshot = self._snapshot()  # before the log, so that a writer beside us cannot leave it ahead of what we see
        self.log = Log(self._path, writes=self._writes)
        stack.callback(self.log.close)
        self.log.begin()
        self._check_kind()
        self._check_clock()
        self.load(snapshot)
        self.model_number = self.log.model_number(self._model.digest, add=self._writes)
        if self._writes:
            self.log.commit()
            self.count(0)

    def load(self, snapshot: Snapshot | None = None) -> None:
        """Bring the history in memory to where the log is, from the snapshot if that fits them."""
        self.arrival, self.history = self.log.last_arrival(), None
        if self._plan is None:
            return
        if snapshot and snapshot.made_by != self._made_by:
            log.info("The state's snapshot is of another model or release")
            snapshot = None
        if snapshot and (snapshot.arrival > self.arrival or snapshot.mark != self.log.mark(snapshot.arrival)):
            snapshot = None
        if snapshot is None and self.arrival:
            log.info("Rebuilding the history from the state's log")
        history = LiveHistory(self._model, self._plan, snapshot.history if snapshot else None)
        self._unsaved = history.replay(self.log, snapshot.arrival if snapshot else 0)
        self.history = history

    def reload(self) -> None:
        self._wait()
        self.load(self._snapshot())

    def count(self, entries: int) -> None:
        """Note that so many more rows and labels are on the disk, and start on a snapshot if one is due."""
        self._unsaved += entries
        if self._unsaved < _BETWEEN or self.history is None or self._unsaved < self.history.keys:
            return
        if self._writing is None or self._writing.done():
            self._save()

    def replace_snapshot(self) -> None:
        """Leave nothing of the last snapshot, and write one of the log as it is now."""
        self._wait()
        shutil.rmtree(self._path / SNAPSHOT, ignore_errors=True)
        self.load()
        self._save()

    def save(self) -> None:
        """Start on a snapshot, if anything has come since the last."""
        self._wait()
        if self._writes and self._unsaved:
            self._save()

    def close(self, *, save: bool) -> None:
        with self._stack:
            if save:
                self.save()
            self._wait()

    def fault(self, error: Exception) -> Exception:
        """Return the error to raise for one of SQLite's or of the system's."""
        if getattr(error, "sqlite_errorname", None) in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            return RunError(f"The log of the state {self.location} is damaged: {error}. Restore it from a copy.")
        if isinstance(error, PermissionError | NotADirectoryError):
            return InputError(f"Cannot write to {self.location}: {error.strerror}. Choose another --state.")
        return RunError(
            f"The state {self.location} cannot be written: {error}. Nothing of this call was taken, and nothing "
            "earlier is lost. Make room on its disk, and try again."
        )

    def _foreign(self) -> bool:
        return any(not entry.name.startswith(".") and entry.name != "lost+found" for entry in self._path.iterdir())

    def _check_kind(self) -> None:
        """A plain table's rows may lack ids and times, or repeat, and no history could be rebuilt past such a row."""
        if not self._writes:
            return
        has_history = self.log.fact(_HAS_HISTORY)
        if self._plan is None and has_history and self.log.last_arrival():
            raise InputError(
                f"The state {self.location} keeps the history of timed rows, and this is a model of a plain table, "
                "whose rows would spoil that. Give the state's own model, or a new folder as --state."
            )
        if bool(has_history) != (self._plan is not None):
            self.log.note(_HAS_HISTORY, self._plan is not None)

    def _check_clock(self) -> None:
        """The log holds times as the model of their day read them, which another must be able to share."""
        reader = self._model.reader
        if reader.schema.time is None:
            return
        zone, then = reader.schema.clock_zone or NO_ZONE, self.log.fact("clock")
        clock = (
            "plain numbers"
            if reader.dated is False
            else "dates with no zone"
            if zone == NO_ZONE
            else f"dates in {zone}"
        )
        alike = {"dates with no zone", "dates in UTC"} >= {clock, then} or all(
            " in " in str(one) for one in (clock, then)
        )
        if then is not None and reader.dated is not None and clock != then and not alike and self.log.last_arrival():
            raise InputError(
                f"The state {self.location} holds its times as {then}, but this model was fitted on {clock}. Start a "
                "new state from the files, or fit with the same --time-zone and --date-format as before."
            )
        if self._writes and reader.dated is not None and clock != then:
            self.log.note("clock", clock)

    @property
    def _made_by(self) -> str:
        assert self._plan is not None
        digest = hashlib.sha256(f"{self._model.digest} {self._plan.fields}".encode())
        for part in (*self._plan.code, self._plan.empty, self._plan.of_events):
            digest.update(np.asarray(part).tobytes())
        return digest.hexdigest()

    def _snapshot(self) -> Snapshot | None:
        if self._plan is None or not (self._path / SNAPSHOT).exists():
            return None
        try:
            kind, state = read_state(self._path / SNAPSHOT)
            return from_state(Snapshot, state) if kind == _KIND else None
        except (InputError, RunError, OSError, TypeError):
            log.info("The state's snapshot cannot be read. Nothing is lost, since it follows from the log.")
            if self._writes:
                shutil.rmtree(self._path / SNAPSHOT, ignore_errors=True)
            return None

    def _save(self) -> None:
        if self.history is not None:
            self._unsaved, finish = 0, self.history.snapshot()
            self._writing = self._thread.submit(self._write, finish, self.arrival, self.log.mark(self.arrival))

    def _write(self, finish: Any, arrival: int, mark: str) -> None:
        try:
            state = to_state(Snapshot(self._made_by, arrival, mark, finish()))
            write_state(self._path / SNAPSHOT, _KIND, state, compressed=False)
        except (InputError, RunError, OSError, MemoryError) as error:
            log.warning("No snapshot could be written, so the next start will take longer. %s", error)

    def _wait(self) -> None:
        if self._writing is not None:
            self._writing.result()
