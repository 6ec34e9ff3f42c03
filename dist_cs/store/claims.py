"""Find out before the work whether a folder can be written, and keep other processes out of it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from dist_cs.errors import InputError
from dist_cs.store.location import FAULTS, Location, partial_name, reason


def check_writable(folder: Location, remedy: str) -> None:
    """Write, move, list and delete a file, as a run will. Refuse the folder if that fails, and leave nothing."""
    first, second = folder / partial_name(), folder / partial_name()
    missing = []
    if folder.is_local:  # object stores have no empty folders to clear away
        path = folder.path
        while not os.path.lexists(path):
            missing.append(path)
            path = os.path.dirname(path)
    try:
        folder.make_folder()
        first.write(b"dist-cs")
        first.move_to(second)
        folder.names()
        second.remove()
    except FAULTS as error:
        with suppress(*FAULTS):
            first.remove()
            second.remove()
        raise InputError(f"Cannot write to {folder}: {reason(error)}. {remedy}") from error
    finally:
        for path in missing:
            with suppress(OSError):
                os.rmdir(path)


@contextmanager
def locked(folder: Location, *, wait: bool) -> Iterator[None]:
    """Hold a local folder against the other processes of this machine. Object stores have no locks.

    The system frees the lock when its process ends, in whatever way. Without `wait`, a held folder is refused.
    """
    with ExitStack() as stack:
        if folder.is_local:
            descriptor = os.open(folder.path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise InputError(
                    f"Another run is writing to {folder}. Wait for it to end, or choose another --out."
                ) from None
            except OSError:  # some network file systems have no locks either
                pass
        yield
