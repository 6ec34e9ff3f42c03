"""The output folder: checked before the work, and filled only once every result is whole."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from dist_cs.errors import InputError
from dist_cs.run.contents import METRICS, MODEL, results_in, work_in
from dist_cs.store.archive import MANIFEST, check_replaceable, is_archive
from dist_cs.store.claims import check_writable, locked
from dist_cs.store.commit import commit, holds_parts, settle
from dist_cs.store.location import FAULTS, Location, Place, partial_name, reading, reason, writing

_JOB_FOLDER = "/runtime_resources/working_dir_files/"  # where Ray unpacks the --working-dir of a job


@dataclass(frozen=True)
class OutputFolder:
    """A folder that holds one run, which owns `names`. The last of them marks a finished run.

    What else dist-cs has written here is replaced with them if it is a run's results, and otherwise refused, unless it
    is named in `beside`. The user's own files are never touched.
    """

    location: Location
    names: tuple[str, ...]
    overwrite: bool
    beside: tuple[str, ...] = ()

    @classmethod
    def claim(
        cls,
        out: Place,
        names: Sequence[str],
        *,
        overwrite: bool,
        inputs: Iterable[Place] = (),
        beside: Sequence[str] = (),
    ) -> "OutputFolder":
        """Refuse now whatever would stop the results from being written later. Nothing is left behind."""
        folder, remedy = cls(Location.of(out), tuple(names), overwrite, tuple(beside)), "Choose another --out."
        try:
            check_lasting(folder.location)
            folder._check_place()
            settle(folder.location)
            _check_inputs(inputs, [folder.location / name for name in folder._replaced()])
        except FAULTS as error:
            raise InputError(f"Cannot write to {folder.location}: {reason(error)}. {remedy}") from error
        check_writable(folder.location, remedy)
        return folder

    @contextmanager
    def staging(self) -> Iterator[Location]:
        """A hidden folder to write every result into. They take the old ones' place when the block ends."""
        name = partial_name()
        staging = self.location / name
        with writing(self.location), ExitStack() as turn:
            try:
                staging.make_folder()
                # It prints as the output folder, which is the name that an error should give.
                yield Location(staging.filesystem, staging.path, self.location.shown)
                turn.enter_context(locked(self.location, wait=True))
                settle(self.location)
                replaced = self._replaced()  # another run may have finished here meanwhile
            except BaseException:
                with suppress(OSError):
                    staging.remove()
                raise
            commit(self.location, name, replaced)

    def check_model(self, saved: Place) -> None:
        """Refuse to put the scores of the `saved` model beside another model."""
        here = self.location / MODEL
        with reading(here):
            if is_archive(here) and (here / MANIFEST).read() != (model_folder(saved) / MANIFEST).read():
                raise self._occupied(f"another model than {Location.of(saved)}")

    def _check_place(self) -> None:
        # In an object store a file is in no folder's way, and a role may be forbidden to look for one.
        if not self.location.is_object_store and self.location.exists() and not self.location.is_folder():
            raise InputError(f"--out {self.location} is a file. Give a folder.")

    def _replaced(self) -> list[str]:
        """Return the names that this run takes the place of, or refuse the folder."""
        if not self.names:
            return []
        for name, words in work_in(self.location).items():
            if name not in (*self.names, *self.beside):
                raise self._occupied(words)
        earlier = results_in(self.location)
        if earlier and METRICS not in self.names:
            raise self._occupied("the results of another command")
        names = [*(name for name in earlier if name not in self.names), *self.names]
        present = [name for name in names if (self.location / name).exists()]
        for name in present:
            if name == MODEL:
                check_replaceable(self.location / name)
            elif (self.location / name).is_folder() and not holds_parts(self.location / name):
                raise InputError(f"{self.location / name} is a folder, where a file has to go. Choose another --out.")
        if present and not self.overwrite:
            raise InputError(
                f"{self.location} already holds {', '.join(present)}. "
                "Choose another --out, or add --overwrite to replace them."
            )
        return names

    def _occupied(self, words: str) -> InputError:
        return InputError(
            f"{self.location} holds {words}, which this command does not replace, even with --overwrite. A folder "
            "holds one run: choose another --out."
        )


def model_folder(place: Place) -> Location:
    """The folder of the model that `place` means, which may be the output folder of a fit."""
    folder = Location.of(place)
    if os.path.basename(folder.path) == MODEL:
        with suppress(OSError):  # the model may be all that the caller is allowed to see
            settle(folder.parent)
    with reading(folder):
        if not folder.is_folder() or is_archive(folder):
            return folder
        settle(folder)
        if (folder / MODEL).is_folder():
            return folder / MODEL
        if (folder / METRICS).exists():
            raise InputError(f"{folder} holds scores but no model. Give the output folder of `dist-cs fit`.")
    return folder


def check_lasting(out: Location) -> None:
    """Refuse a folder that would vanish at the end of a Ray job."""
    if out.is_local and _JOB_FOLDER in os.path.realpath(out.path):
        raise InputError(
            f"--out {out} is inside the job's temporary folder, which Ray deletes when the job ends. "
            "Give a URI, or an absolute path outside it."
        )


def _check_inputs(inputs: Iterable[Place], replaced: Sequence[Location]) -> None:
    places = set(map(_identity, replaced))
    folders_of_parts = {_identity(place) for place in replaced if holds_parts(place)}
    for source in map(Location.of, inputs):
        if _identity(source) in places or _identity(source.parent) in folders_of_parts:
            raise InputError(f"The results would replace {source}, which is an input. Choose another --out.")


def _identity(location: Location) -> tuple[str, str]:
    return location.filesystem.type_name, os.path.realpath(location.path) if location.is_local else location.path
