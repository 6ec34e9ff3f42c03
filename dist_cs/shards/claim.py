"""The hold of one `prepare` on its folder, in which it deletes only what it or an earlier one wrote.

A local folder is locked, so a second run is refused. Object stores have no locks, and no way to tell a dead run from a
slow one. There the later run takes the folder over by signing it, and the earlier stops when it finds that signature.
"""

import logging
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from dist_cs import __version__
from dist_cs.errors import InputError, RunError
from dist_cs.shards.folder import BEGUN, GRAPH_FILE, INDEX, WORK, Prepared
from dist_cs.store.archive import ARCHIVE_FILE, is_archive, read_state, remove_archive, write_state
from dist_cs.store.claims import check_writable, locked
from dist_cs.store.location import FAULTS, PARTIAL, Location, reading, reason, writing

log = logging.getLogger(__name__)

_STAMP = "[0-9a-f]{16}"
_SCRATCH_FILE = re.compile(rf"\d+|labels|{ARCHIVE_FILE.pattern}")


@dataclass
class Claim:
    folder: Location
    stamp: str  # a digest of the input, after which the subfolders are named
    finished: Prepared | None = None  # the graph, if a resumed run finds it whole
    _run: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def scratch(self) -> Location:
        return self.folder / WORK / self.stamp

    @property
    def files(self) -> str:
        return f"blocks-{self.stamp}"

    def take(self, annotations: str, *, resume: bool, overwrite: bool) -> None:
        """Make the folder ready for the work, or refuse it. `annotations` is a digest of the labels and splits."""
        folder = self.folder
        with writing(folder):
            begun, finished = is_archive(folder / BEGUN), is_archive(folder / INDEX)
            names = [name for name in folder.names() if not name.startswith(PARTIAL)]
            if not (begun or finished) and (names not in ([], [WORK]) or set((folder / WORK).names()) - {"done"}):
                raise InputError(f"{folder} holds {names[0]} and was not prepared by dist-cs. Choose another --out.")
        if finished:
            earlier = Prepared.open(folder)  # which refuses an index that is none of ours
            if resume and (earlier.files, earlier.annotations) == (self.files, annotations):
                log.info("%s already holds this graph", folder)
                self.finished = earlier
                self._clear_scratch()
                return
            if not overwrite:
                raise InputError(
                    f"{folder} already holds a prepared graph. Choose another --out, or add --overwrite. Newer labels "
                    "need neither: give them to `fit` with --labels."
                )
        if begun and not (resume or overwrite):
            raise InputError(f"{folder} is partly prepared. Add --resume to go on, or --overwrite to start again.")
        signature = self._signature()
        # Another release may have put the ids into other buckets, so its work is done again.
        usable = signature.get("stamp") if signature.get("version") == __version__ else None
        if usable not in (None, self.stamp) and not overwrite:
            raise InputError(f"Cannot resume: {folder} was begun with other files or flags. Add --overwrite.")
        if not (resume and usable == self.stamp):
            self._clear_scratch()
        self._sign(self.stamp)
        with writing(folder):
            self.scratch.make_folder()

    def check(self) -> None:
        """Stop if another run has taken the folder over."""
        if self._signature().get("run") != self._run:
            raise _TakenOver(
                f"Another `dist-cs prepare` has taken {self.folder} over, so this one stops. Give each its own --out."
            )

    def commit(self, prepared: Prepared) -> None:
        """Make this the folder's graph, and delete the old graph and the scratch files."""
        self.check()
        prepared.save()
        with writing(self.folder):
            for name in self.folder.names():
                if re.fullmatch(f"blocks-{_STAMP}", name) and name != prepared.files:
                    (self.folder / name).remove_matching(GRAPH_FILE)
            prepared.remove_other_files()
            self.check()
            self._clear_scratch()
            marker = self.folder / BEGUN
            remove_archive(marker)
            for place in (marker.parent, self.folder / WORK):
                if not place.names():
                    place.remove()

    def _clear_scratch(self) -> None:
        self._sign(None)  # or a later run might go on from what is half deleted
        work = self.folder / WORK
        with writing(self.folder):
            for name in work.names():
                if re.fullmatch(_STAMP, name) and (work / name).is_folder():
                    (work / name).remove_matching(_SCRATCH_FILE)

    def _sign(self, stamp: str | None) -> None:
        write_state(self.folder / BEGUN, "stage", {"stamp": stamp, "version": __version__, "run": self._run})

    def _signature(self) -> dict[str, Any]:
        marker = self.folder / BEGUN
        with reading(marker):
            state = read_state(marker)[1] if is_archive(marker) else None
        return state if isinstance(state, dict) else {}


class _TakenOver(InputError):
    pass


@contextmanager
def claimed(folder: Location, stamp: str, annotations: str, *, resume: bool, overwrite: bool) -> Iterator[Claim]:
    """Hold the folder for the length of the block."""
    claim, remedy = Claim(folder, stamp), "Choose another --out."
    with ExitStack() as stack:
        try:
            if not folder.is_object_store and folder.exists() and not folder.is_folder():
                raise InputError(f"--out {folder} is a file. Give a folder.")
            folder.make_folder()
            stack.enter_context(locked(folder, wait=False))
        except FAULTS as error:
            raise InputError(f"Cannot write to {folder}: {reason(error)}. {remedy}") from error
        check_writable(folder, remedy)
        claim.take(annotations, resume=resume, overwrite=overwrite)
        try:
            yield claim
        except (InputError, RunError, OSError):
            # A run that was taken over may first have missed a file that the other has deleted.
            try:
                claim.check()
            except _TakenOver as cause:
                raise cause from None
            except InputError:  # the store does not answer, as the first error says
                pass
            raise
