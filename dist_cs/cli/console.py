"""All that a command prints, and its exit status. Every line is made printable, and loses any key."""

import logging
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any

import typer
from typer.core import TyperGroup

from dist_cs.errors import InputError, RunError
from dist_cs.messages import printable, without_keys
from dist_cs.wording import with_flags

Show = Callable[[str, bool], None]  # a line, and whether it is a warning
_UsageError: Any = typer.BadParameter.__base__  # Typer does not export it, and some releases bring their own Click


def say(lines: Iterable[str], *, err: bool = False) -> None:
    typer.echo("\n".join(map(printable, map(without_keys, lines))), err=err)


def say_traceback(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Print a bug's traceback, whose message may quote the user's data."""
    say("".join(traceback.format_exception(kind, error, trace)).rstrip().split("\n"), err=True)


class Program(TyperGroup):
    """The parser's complaints repeat words of the command line, which a shell may have taken from file names."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args:  # the complaint is then the help page, whose lines must stay lines
            return super().parse_args(ctx, args)
        with _printable_complaints():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _printable_complaints(), with_flags():
            return super().invoke(ctx)


@contextmanager
def _printable_complaints() -> Iterator[None]:
    try:
        yield
    except _UsageError as error:
        error.message = printable(without_keys(error.message))
        raise


@contextmanager
def reporting(*, spinner: bool = True) -> Iterator[None]:
    """Run a command's work: show the library's log, and turn the errors that it foresees into one message.

    Any other exception is a bug, and keeps its traceback.
    """
    try:
        with _terminal() if spinner and sys.stderr.isatty() else _plain() as show, _logging_to(show):
            yield
    except (InputError, RunError) as error:
        say([f"error: {error}"], err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except MemoryError as error:
        say([f"error: Out of memory. {error}".rstrip()], err=True)
        raise typer.Exit(1) from None


class _Handler(logging.Handler):
    def __init__(self, show: Show) -> None:
        super().__init__(logging.INFO)
        self._show = show
        self._start = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
        prefix = "warning:" if warning else f"[{minutes:2}:{seconds:02}]"
        try:
            self._show(f"{prefix} {printable(without_keys(record.getMessage()))}", warning)
        except OSError:  # a closed pipe is no reason to lose a fit
            self.handleError(record)


@contextmanager
def _logging_to(show: Show) -> Iterator[None]:
    logger, handler = logging.getLogger("dist_cs"), _Handler(show)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def _plain() -> Iterator[Show]:
    yield lambda line, warning: typer.echo(line, err=True)


@contextmanager
def _terminal() -> Iterator[Show]:
    """Show the same lines, above a spinner and a clock that show that a long step is alive."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn
    from rich.text import Text

    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        SpinnerColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    ) as progress:
        progress.add_task("", total=None)
        yield lambda line, warning: console.print(Text(line, style="yellow" if warning else ""))
