"""Replace several files of a folder as one, on a file system that can rename only one at a time.

The new files are written into a hidden staging folder. A note that names it commits them: before that, the folder
is the old one, and afterwards whoever finds the note can finish the moves. The old files go before the new ones come,
so even a reader that knows nothing of the note never sees files of two runs together.
"""

import json
import os
import re
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import pyarrow as pa
import pyarrow.parquet as pq

from dist_cs.errors import InputError, RunError
from dist_cs.store.archive import is_archive, move_archive
from dist_cs.store.location import PARTIAL, PARTIAL_NAME, Location, reason

NOTE = ".dist-cs-commit.json"

_PART = re.compile(r"part-\d{6,}(-[0-9a-f]{16})?\.parquet")
_GRACE_SECONDS = 3.0  # in which a live writer deletes the old files, the one step that nobody else may overtake
_POLL_SECONDS = 0.1
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def commit(folder: Location, staging: str, names: Sequence[str]) -> None:
    """Make the files and archives in `folder / staging` the folder's `names`. A name that is not staged is deleted.

    The last name goes first and comes last. An archive is replaced in one step, so it is never absent.
    """
    with _signals_held():
        try:
            staged = (folder / staging).names()
            gone = [name for name in names if name not in staged]
            (folder / NOTE).write(json.dumps({"stage": staging, "names": names, "gone": gone}).encode())
        except BaseException:
            with suppress(OSError):
                (folder / NOTE).remove()
                (folder / staging).remove()
            raise
        try:
            for name in reversed(names):
                if not (folder / name).is_folder() or holds_parts(folder / name):
                    (folder / name).remove()
            _move_in(folder, staging, names, gone)
        except (OSError, RunError):
            _finish(folder, staging, names, gone)  # the fault may have passed
        except BaseException:
            _finish(folder, staging, names, gone)
            raise


def write_parquet(file: Location, table: pa.Table) -> None:
    content = pa.BufferOutputStream()
    pq.write_table(table, content)
    file.write(content.getvalue())


def settle(folder: Location) -> None:
    """Finish a commit that was cut short, if the folder holds one."""
    note, deadline = folder / NOTE, time.monotonic() + _GRACE_SECONDS
    while note.exists():
        if time.monotonic() > deadline:
            with suppress(FileNotFoundError), _signals_held():  # another reader may have got there first
                _finish(folder, *_read_note(folder))
            return
        time.sleep(_POLL_SECONDS)


def _read_note(folder: Location) -> tuple[str, list[str], list[str]]:
    with suppress(ValueError, KeyError, TypeError):
        note = json.loads((folder / NOTE).read())
        staging = note["stage"]
        if PARTIAL_NAME.fullmatch(staging) and not (folder.is_local and os.path.islink((folder / staging).path)):
            return staging, list(note["names"]), list(note.get("gone", ()))
    raise InputError(f"{folder / NOTE} is damaged, so the folder may lack some results. Delete it, and fit again.")


def _finish(folder: Location, staging: str, names: Sequence[str], gone: Sequence[str]) -> None:
    try:
        _move_in(folder, staging, names, gone)
    except (OSError, RunError) as error:
        cause = error.__cause__ if isinstance(error, RunError) else error
        raise RunError(
            f"Cannot move the new results into {folder}: {reason(cause) if isinstance(cause, OSError) else error}. "
            f"They are safe in {staging}, and the next command that opens the folder and may write there will "
            "move them."
        ) from error


def _move_in(folder: Location, staging: str, names: Sequence[str], gone: Sequence[str]) -> None:
    """Every step can be repeated, by this process or by another at the same time. `gone` has no successor."""
    for name in folder.names():
        if name in gone and not (folder / name).is_folder():
            (folder / name).remove()
    staged = (folder / staging).names()
    for name in [name for name in names if name in staged]:
        source = folder / staging / name
        try:
            if is_archive(source):
                move_archive(source, folder / name)
            elif holds_parts(source):
                _move_parts(source, folder / name, staging.removeprefix(PARTIAL))
            elif source.is_file():  # a folder is what an archive leaves behind
                if holds_parts(folder / name):
                    (folder / name).remove()
                source.move_to(folder / name)
        except (OSError, RunError):
            # Another reader may have moved it, and may delete the stage between any two looks.
            if is_archive(source) or holds_parts(source) or source.is_file():
                raise
    with suppress(OSError):  # it holds nothing of use by now
        (folder / staging).remove()
    (folder / NOTE).remove()


def part_name(number: int) -> str:
    """Return the name of one file of a table that is staged in parts."""
    return f"part-{number:06}.parquet"


def holds_parts(folder: Location) -> bool:
    """Say whether this is a table that was written in parts, and nothing else."""
    names = [name for name in folder.names() if not PARTIAL_NAME.fullmatch(name)] if folder.is_folder() else []
    return bool(names) and all(map(_PART.fullmatch, names))


def _move_parts(source: Location, target: Location, run: str) -> None:
    """Object stores cannot move a folder. Each part takes its run's name, so that no other run's can stay there."""
    if not target.is_folder():
        target.remove()
    for name in target.names():
        if _PART.fullmatch(name) and run not in name:
            (target / name).remove()
    target.make_folder()
    for name in filter(_PART.fullmatch, source.names()):
        (source / name).move_to(target / name.replace(".parquet", f"-{run}.parquet"))


@contextmanager
def _signals_held() -> Iterator[None]:
    """Ctrl-C and a polite kill take effect at the end of the block. Only the main thread can arrange that."""
    caught: list[int] = []
    try:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():
                for number in _ENDING_SIGNALS:
                    if signal.getsignal(number) is not None:  # a handler from outside Python could not be put back
                        before = signal.signal(number, lambda number, _: caught.append(number))
                        handlers.callback(signal.signal, number, before)
            yield
    finally:
        for number in caught:
            signal.raise_signal(number)
