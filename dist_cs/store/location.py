"""A file or folder named by a path or a `pyarrow.fs` URI."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePath

import pyarrow as pa
from pyarrow import fs

from dist_cs.errors import InputError, RunError
from dist_cs.messages import without_keys

PARTIAL = ".partial-"  # starts the name of anything that is still being written
PARTIAL_NAME = re.compile(rf"{re.escape(PARTIAL)}[0-9a-f]{{16}}")

_OBJECT_STORES = ("s3", "gcs", "abfs")
_WHOLE_WHEN_CLOSED = ("s3", "gcs")  # Azure empties a file as soon as it is opened for writing

#: How a file system fails. PyArrow raises the second for whatever one of them cannot do at all.
FAULTS = (OSError, NotImplementedError)


@dataclass(frozen=True)
class Location:
    """A place on a file system. It prints as the user wrote it, less any key."""

    filesystem: fs.FileSystem
    path: str
    shown: str

    @classmethod
    def of(cls, place: "Place") -> "Location":
        if isinstance(place, Location):
            return place
        text = os.fspath(place)
        if not text:
            raise InputError("The name of a folder is empty. Give a path or a URI.")
        if "://" not in text:
            return cls(fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(text)), text)
        try:
            filesystem, path = fs.FileSystem.from_uri(text)
        except (pa.ArrowException, OSError) as error:
            raise InputError(without_keys(f"{text} is not a URI that pyarrow.fs can open: {error}")) from None
        return cls(filesystem, path.rstrip("/") or "/", without_keys(text))

    def __str__(self) -> str:
        looks_like_a_flag = re.search(r"(?<![^\s(])--", self.shown)
        return f'"{self.shown}"' if looks_like_a_flag else self.shown

    def __truediv__(self, name: str) -> "Location":
        head, query = _split_query(self.shown)
        return Location(self.filesystem, f"{self.path.rstrip('/')}/{name}", f"{head.rstrip('/')}/{name}{query}")

    @property
    def parent(self) -> "Location":
        head, query = _split_query(self.shown)
        shown = os.path.dirname(head.rstrip("/")) or os.curdir
        return Location(self.filesystem, os.path.dirname(self.path), f"{shown}{query}")

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def is_object_store(self) -> bool:
        """Whether a folder is only the start of some names."""
        return self.filesystem.type_name in _OBJECT_STORES

    def exists(self) -> bool:
        return bool(self._type() != fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self._type() == fs.FileType.Directory)

    def is_file(self) -> bool:
        return bool(self._type() == fs.FileType.File)

    def names(self) -> list[str]:
        """What this folder holds; nothing if it does not exist."""
        entries = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(entry.base_name for entry in entries)

    def make_folder(self) -> None:
        # PyArrow would look at the bucket and mark every folder above, which a role limited to a prefix may not.
        if not self.is_object_store:
            self.filesystem.create_dir(self.path)

    def read(self) -> bytes:
        with self.filesystem.open_input_stream(self.path, compression=None) as stream:
            return bytes(stream.read())

    def write(self, content: bytes | memoryview | pa.Buffer) -> None:
        """Write this file so that a reader finds the old content or the new, never a part of it."""
        if self.filesystem.type_name in _WHOLE_WHEN_CLOSED:
            with self.filesystem.open_output_stream(self.path, compression=None) as stream:
                stream.write(content)
            return
        partial = Location(self.filesystem, f"{os.path.dirname(self.path)}/{partial_name()}", self.shown)
        try:
            with self.filesystem.open_output_stream(partial.path, compression=None) as stream:
                stream.write(content)
            if self.is_local:
                # Otherwise a power cut could keep the rename and lose the content.
                with open(partial.path, "rb+") as file:
                    os.fsync(file.fileno())
            partial.move_to(self)
        except BaseException:
            with suppress(*FAULTS):
                partial.remove()
            raise

    def move_to(self, target: "Location") -> None:
        """Move this file, replacing the target. Object stores cannot move folders."""
        if self.is_object_store:  # none of them renames, and for Azure PyArrow does not make up for it
            self.filesystem.copy_file(self.path, target.path)
            self.filesystem.delete_file(self.path)
        else:
            self.filesystem.move(self.path, target.path)

    def remove(self) -> None:
        """Delete this file, or this folder with all that it holds, if it exists."""
        with suppress(FileNotFoundError):
            if self.is_folder():
                self._remove_folder()
            elif self.exists():
                self.filesystem.delete_file(self.path)

    def remove_matching(self, own: re.Pattern[str]) -> None:
        """Delete the files at any depth of this folder whose names match, and the folders that hold nothing else."""
        files = self._files()
        doomed = [file for file in files if own.fullmatch(file.base_name) or PARTIAL_NAME.fullmatch(file.base_name)]
        if len(doomed) == len(files):
            self.remove()
            return
        for file in doomed:
            self.filesystem.delete_file(file.path)

    def _files(self) -> list[fs.FileInfo]:
        entries = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=True))
        return [entry for entry in entries if entry.type != fs.FileType.Directory]

    def _remove_folder(self) -> None:
        try:
            self.filesystem.delete_dir(self.path)
        except OSError:
            if not self.is_object_store:
                raise
            for file in self._files():  # a store may refuse a batch of deletions, and still allow each of them
                self.filesystem.delete_file(file.path)

    def _type(self) -> fs.FileType:
        try:
            return self.filesystem.get_file_info(self.path).type
        except OSError as error:
            # A role that is limited to "run/*" may list that folder, but may not ask about "run" itself.
            if self.is_object_store and _is_denial(error) and self.names():
                return fs.FileType.Directory
            raise


Place = str | os.PathLike[str] | Location


def file_name(place: str) -> str:
    """The last part of a path or a URI, without the URI's key or query."""
    return PurePath(_split_query(without_keys(place))[0]).name


def _split_query(place: str) -> tuple[str, str]:
    if "://" not in place:
        return place, ""
    head, mark, query = place.partition("?")
    return head, mark + query


def partial_name() -> str:
    return PARTIAL + secrets.token_hex(8)


@contextmanager
def writing(location: Location) -> Iterator[None]:
    """Report a failure of the file system, such as a full disk, as a RunError."""
    try:
        yield
    except FAULTS as error:
        raise RunError(f"Cannot write to {location}: {reason(error)}.") from error


@contextmanager
def reading(location: Location) -> Iterator[None]:
    """Report a place that cannot be read, such as one that is forbidden, as an InputError."""
    try:
        yield
    except FAULTS as error:
        raise InputError(f"Cannot read {location}: {reason(error)}.") from error


def reason(error: OSError | NotImplementedError) -> str:
    """The system's words for an error, without the temporary paths that PyArrow puts around them."""
    if isinstance(error, NotImplementedError):
        return f"this kind of store lacks an operation that is needed ({without_keys(str(error)).rstrip('.')})"
    if error.errno:
        return os.strerror(error.errno)
    words = without_keys(str(error)).strip().rstrip(".")
    if _is_denial(error):
        return f"access is denied, so check the credentials and what their role allows ({words})"
    if _is_outage(error):
        return f"the store is busy or out of reach, so try again later ({words})"
    return words


def is_store_fault(error: BaseException) -> bool:
    """Whether a remote store refused or failed, which says nothing against the file."""
    return isinstance(error, OSError) and (_is_denial(error) or _is_outage(error))


def _is_outage(error: OSError) -> bool:
    signs = r"SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|NETWORK_CONNECTION|HTTP status 5\d\d"
    return re.search(signs, str(error)) is not None


def _is_denial(error: OSError) -> bool:
    return re.search(r"ACCESS_DENIED|PERMISSION_DENIED|HTTP status 403", str(error)) is not None
