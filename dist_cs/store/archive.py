"""Save and load a state: nested dicts and lists of JSON values and NumPy arrays.

An archive is a folder with two files. `dist-cs.json` holds the format version, the JSON values and the checksums;
the arrays are in a file named after its content. Saving adds the new array file beside the old one and then
replaces `dist-cs.json` in one step, so the folder is a whole archive at every moment, on an object store too.
"""

import hashlib
import io
import json
import re
from contextlib import suppress
from typing import Any

import numpy as np

from dist_cs.errors import InputError
from dist_cs.store.codec import decode, encode
from dist_cs.store.location import PARTIAL_NAME, Location, Place, reading, writing
from dist_cs.store.migrations import FORMAT_VERSION, migrate

MANIFEST = "dist-cs.json"

_OWN_FILE = re.compile(rf"arrays-[0-9a-f]{{16}}\.npz|{PARTIAL_NAME.pattern}")
ARCHIVE_FILE = re.compile(f"{re.escape(MANIFEST)}|{_OWN_FILE.pattern}")


class DamagedArchive(InputError):
    """An archive is not as it was written. `problem` says how, without the remedy."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem}. Restore it from a copy, or fit again."


def write_state(location: Place, kind: str, state: Any, *, compressed: bool = True) -> None:
    """Save `state`, replacing an earlier archive. Tuples come back as lists, NumPy scalars as Python's."""
    arrays: list[np.ndarray] = []
    values = encode(state, arrays)
    packed = io.BytesIO()
    (np.savez_compressed if compressed else np.savez)(packed, *arrays)
    body = {"kind": kind, "arrays_sha256": _sha256(packed.getbuffer()), "state": values}
    manifest = {"format_version": FORMAT_VERSION, "sha256": _checksum(body), **body}
    _install(Location.of(location), manifest, packed.getbuffer())


def read_state(location: Place) -> tuple[str, Any]:
    """The kind and the state that `write_state` saved, brought up to the present format."""
    manifest, packed = _verified(Location.of(location))
    with np.load(io.BytesIO(packed), allow_pickle=False) as file:
        arrays = [file[f"arr_{index}"] for index in range(len(file.files))]
    kind, state = manifest["kind"], decode(manifest["state"], arrays)
    return kind, migrate(kind, state, manifest["format_version"])


def move_archive(source: Place, target: Place) -> None:
    """Move an archive within one file system, replacing an earlier one in one step and writing no new data.

    A move that was cut short can be repeated.
    """
    source, target = Location.of(source), Location.of(target)
    with writing(target):
        check_replaceable(target)
        target.make_folder()
        arrays = _arrays_name(json.loads((source / MANIFEST).read()))
        try:
            (source / arrays).move_to(target / arrays)
        except OSError:
            if (source / arrays).exists() or not (target / arrays).exists():
                raise
        (source / MANIFEST).move_to(target / MANIFEST)
    _tidy(target, keep=arrays)


def remove_archive(location: Place) -> None:
    """Delete an archive's own files, and its folder if they were all that it held."""
    folder = Location.of(location)
    with writing(folder):
        if is_archive(folder):
            (folder / MANIFEST).remove()
            _tidy(folder, keep=None)
            if not folder.names():
                folder.remove()


def is_archive(location: Place) -> bool:
    folder = Location.of(location)
    return folder.is_folder() and (folder / MANIFEST).exists()


def check_replaceable(location: Place) -> None:
    """Refuse a place that holds something other than an archive, or what an interrupted save left of one."""
    folder = Location.of(location)
    if folder.exists() and not folder.is_folder():
        raise InputError(f"{folder} is a file, but a model is saved as a folder. Move it, or save elsewhere.")
    foreign = [name for name in folder.names() if not _OWN_FILE.fullmatch(name)]
    if foreign and MANIFEST not in foreign:
        raise InputError(f"{folder} holds {foreign[0]} and was not saved by dist-cs. Move it, or save elsewhere.")


def _install(folder: Location, manifest: dict[str, Any], packed: memoryview) -> None:
    arrays = _arrays_name(manifest)
    with writing(folder):
        check_replaceable(folder)
        folder.make_folder()
        (folder / arrays).write(packed)
        (folder / MANIFEST).write(json.dumps(manifest, indent=1, allow_nan=False).encode())
    _tidy(folder, keep=arrays)


def _tidy(folder: Location, keep: str | None) -> None:
    # The archive is whole by now, and whatever cannot be deleted goes at the next save.
    with suppress(OSError):
        for name in folder.names():
            if name != keep and _OWN_FILE.fullmatch(name):
                (folder / name).remove()


def _verified(folder: Location) -> tuple[dict[str, Any], bytes]:
    def damaged(problem: str) -> InputError:
        return DamagedArchive(f"{folder} is damaged: {problem}")

    with reading(folder):
        if not folder.exists():
            raise InputError(f"{folder} does not exist. Give the folder of a saved model.")
        if not is_archive(folder):
            raise InputError(f"{folder} is not a saved model: that is a folder with a file {MANIFEST} in it.")
        try:
            manifest = json.loads((folder / MANIFEST).read())
        except ValueError as error:
            raise damaged(f"{MANIFEST} is not JSON") from error
        version = manifest.get("format_version") if isinstance(manifest, dict) else None
        if not isinstance(version, int) or version < 1:
            raise damaged(f"{MANIFEST} names no format version")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {version}, and this dist-cs reads up to version {FORMAT_VERSION}. "
                "Upgrade dist-cs."
            )
        body = {key: value for key, value in manifest.items() if key not in ("format_version", "sha256")}
        if manifest.get("sha256") != _checksum(body):
            raise damaged(f"{MANIFEST} does not match its checksum")
        arrays = _arrays_name(manifest)
        if not (folder / arrays).exists():
            raise damaged(f"{arrays} is missing")
        packed = (folder / arrays).read()
    if _sha256(packed) != manifest["arrays_sha256"]:
        raise damaged(f"{arrays} does not match its checksum")
    return manifest, packed


def _arrays_name(manifest: dict[str, Any]) -> str:
    return f"arrays-{manifest['arrays_sha256'][:16]}.npz"


def _checksum(body: dict[str, Any]) -> str:
    # Of the values and not of the file, so that a checkout that changes line ends does no harm.
    return _sha256(json.dumps(body).encode())


def _sha256(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()
