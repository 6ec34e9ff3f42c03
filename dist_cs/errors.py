"""The errors and the warning that callers can catch."""

import logging
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

from dist_cs.wording import worded

# Every warning is also logged here, where a job listens. Python shows it already, so it goes no further.
WARNINGS = logging.getLogger("dist_cs.warnings")
WARNINGS.propagate = False
WARNINGS.addHandler(logging.NullHandler())


class _Worded(Exception):
    """Its message is written with flags, and read as `worded` gives it."""

    def __str__(self) -> str:
        return worded(super().__str__())


class InputError(_Worded, ValueError):
    """The input or a setting is at fault. The message names the place, the value and the remedy."""

    def __init__(self, *args: object, column: str | None = None) -> None:
        super().__init__(*args)
        self.column = column
        """The column of a single row that is at fault, if one is."""


class RunError(_Worded, RuntimeError):
    """A run could not finish although its input was sound: a lost cluster, a full disk, diverging states."""


class DistCSWarning(UserWarning):
    """The run went on, but its results need a second look."""


def warn(message: str) -> None:
    """Give a DistCSWarning, at the line of the user's program that called into this package."""
    WARNINGS.warning("%s", message)
    frames = traceback.walk_stack(sys._getframe())
    ours = takewhile(lambda pair: pair[0].f_globals.get("__name__", "").partition(".")[0] == "dist_cs", frames)
    warnings.warn(worded(message), DistCSWarning, stacklevel=len(list(ours)) + 1)  # noqa: TID251


@contextmanager
def silenced() -> Iterator[None]:
    """Inside the block, `warn` reaches neither Python's warnings nor a job's."""

    def nothing(_: logging.LogRecord) -> bool:
        return False

    WARNINGS.addFilter(nothing)
    try:
        with warnings.catch_warnings(action="ignore", category=DistCSWarning):
            yield
    finally:
        WARNINGS.removeFilter(nothing)
