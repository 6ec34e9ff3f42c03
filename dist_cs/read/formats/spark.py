"""The parts of a folder that Spark has committed. The others come from failed tasks, or have been replaced."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from posixpath import basename, dirname
from urllib.parse import unquote

from dist_cs.errors import InputError
from dist_cs.store.location import Location

STREAM_LOG = "_spark_metadata"
BATCH = re.compile(r"(\d+)(\.compact)?")
TRANSACTION = re.compile(r"-tid-(\d+)-")


def committed(folder: Location, parts: list[str], paths: Sequence[str], above: Sequence[Location]) -> list[str]:
    """Return those of the parts that count. `paths` has every file in the folder, and `above` its table's folders."""
    streams = {dirname(dirname(path)) for path in paths if basename(dirname(path)) == STREAM_LOG}
    logs = {f"{root}/".lstrip("/"): folder / f"{root}/{STREAM_LOG}".lstrip("/") for root in streams}
    for root in above:
        with suppress(OSError):  # a role may be limited to the folder itself
            if (root / STREAM_LOG).names():
                logs[""] = root / STREAM_LOG
    for start, log in logs.items():
        names = _streamed(log)
        parts = [part for part in parts if not part.startswith(start) or basename(part) in names]
    return _in_transactions(folder, parts, paths)


def _streamed(log: Location) -> set[str]:
    """Return the files in a stream's log. Their names are unique, and their folder may have moved since."""
    batches = sorted((int(found[1]), name) for name in log.names() if (found := BATCH.fullmatch(name)))
    first = max((number for number, name in batches if name.endswith(".compact")), default=0)  # it repeats the earlier
    names: set[str] = set()
    for file in (log / name for number, name in batches if number >= first):
        with _parsing(file):
            _version, *lines = file.read().splitlines()
            for entry in map(json.loads, lines):
                change = names.discard if entry.get("action") == "delete" else names.add
                change(unquote(basename(entry["path"])))
    return names


def _in_transactions(folder: Location, parts: list[str], paths: Sequence[str]) -> list[str]:
    """Databricks marks each write in its folder as started and then as committed, with the files that it replaces."""
    started = {path for path in paths if basename(path).startswith("_started_")}
    added: dict[str, set[str]] = {}
    removed: set[str] = set()
    for path in paths:
        if basename(path).startswith("_committed_"):
            with _parsing(folder / path):
                record = json.loads((folder / path).read())
                added[path] = set(record["added"])
                removed.update(record["removed"])

    def counts(part: str) -> bool:
        name, place = basename(part), part.removesuffix(basename(part))
        if name in removed:
            return False
        if (found := TRANSACTION.search(name)) is None:
            return True
        if (marker := f"{place}_committed_{found[1]}") in added:
            return name in added[marker]
        return f"{place}_started_{found[1]}" not in started

    return list(filter(counts, parts))


@contextmanager
def _parsing(file: Location) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{file} should say which files Spark has committed, but it is damaged. Copy the folder again, or export "
            "the table to plain Parquet."
        ) from None
