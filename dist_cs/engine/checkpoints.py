"""The last two states of an unfinished run, in a folder from which another process can go on."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from dist_cs.errors import InputError, RunError
from dist_cs.store.archive import DamagedArchive, check_replaceable, is_archive, read_state, remove_archive, write_state
from dist_cs.store.claims import check_writable
from dist_cs.store.location import Location, Place, reading, writing

log = logging.getLogger(__name__)

TIME_SHARE = 0.02  # of the run, at most, goes into writing
_KIND = "checkpoint"
_SLOTS = ("even", "odd")
_AFRESH = "start again without --resume, which on the command line takes `--overwrite`"


class Checkpoints:
    """Each state goes into the slot of the one before last, so a damaged write leaves the last one whole.

    `identity` holds JSON values: all that must be the same for a state to be of use. A name that an earlier
    release did not know is not compared, and the state goes on with what its migration gave it.
    """

    def __init__(self, folder: Place, identity: Mapping[str, Any]) -> None:
        self._folder, self._identity = Location.of(folder), dict(identity)
        self._number = 0
        self._due = 0.0
        self._failed = False
        with reading(self._folder):
            if self._folder.exists() and not self._folder.is_folder():
                raise InputError(f"{self._folder} is a file, where the folder of checkpoints has to go. Move it.")
            for slot in _slots(self._folder):
                check_replaceable(slot)
        check_writable(self._folder, "Choose another place for the checkpoints.")

    def load(self) -> Any:
        """The newest state that is whole, or None if none was ever written."""
        whole, damage = [], []
        for slot in _written_slots(self._folder):
            try:
                whole.append(_read(slot))
            except DamagedArchive as error:
                damage.append(error.problem)
        if damage and not whole:
            raise InputError(f"No checkpoint can be read: {'; '.join(damage)}. To go on, {_AFRESH}.")
        if not whole:
            return None
        newest = max(whole, key=lambda saved: saved["number"])
        self._check_identity(newest["identity"])
        if damage:
            log.warning("%s. Going on from the other checkpoint.", damage[0])
        self._number = newest["number"] + 1
        return newest["state"]

    def save(self, state: Any) -> None:
        """Write `state`, unless the last write was too recent for the time it took. A failure does not end the run."""
        start = time.monotonic()
        if start < self._due:
            return
        saved = {"number": self._number, "identity": self._identity, "state": state}
        even, odd = _slots(self._folder)
        try:
            if not self._number:
                remove_archive(odd)  # an earlier run's, which could pass for the newer
            write_state(odd if self._number % 2 else even, _KIND, saved, compressed=False)
        except RunError as error:
            if not self._failed:
                log.warning("%s The run goes on, but --resume would start from an earlier point.", error)
            self._failed = True
        else:
            self._number += 1
        self._due = start + (time.monotonic() - start) / TIME_SHARE

    def _check_identity(self, saved: Mapping[str, Any]) -> None:
        differences = [
            f"other {name}" if _is_digest(value) else f"{name}={saved.get(name)}, not {value}"
            for name, value in self._identity.items()
            if saved.get(name, value) != value
        ]
        if differences:
            more = f"; and {len(differences) - 4} more differences" if len(differences) > 4 else ""
            raise InputError(
                f"Cannot resume: {self._folder} was written with {'; '.join(differences[:4])}{more}. Give the same "
                f"files and settings, or {_AFRESH}."
            )


def holds_checkpoints(folder: Place) -> bool:
    return bool(_written_slots(Location.of(folder)))


def remove_checkpoints(place: Place) -> None:
    """Delete the checkpoints and what an interrupted write left of one, and the folder if it held nothing else."""
    folder = Location.of(place)
    with writing(folder):
        if folder.is_folder():
            for slot in _slots(folder):
                check_replaceable(slot)
                if is_archive(slot):
                    remove_archive(slot)
                else:
                    slot.remove()
            if not folder.names():
                folder.remove()


def _slots(folder: Location) -> list[Location]:
    return [folder / name for name in _SLOTS]


def _written_slots(folder: Location) -> list[Location]:
    with reading(folder):
        return list(filter(is_archive, _slots(folder)))


def _read(slot: Location) -> Any:
    kind, saved = read_state(slot)
    if kind != _KIND:
        raise DamagedArchive(f"{slot} holds a {kind}, not a checkpoint")
    return saved


def _is_digest(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("sha256:")
