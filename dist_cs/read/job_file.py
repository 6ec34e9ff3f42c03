"""A job file: the flags of a command as the keys of a TOML file, with its related tables."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.read.names import suggestion
from dist_cs.read.options import OPTIONS, Several, Source
from dist_cs.read.sources import SOURCE_KEYS, as_source, source_in
from dist_cs.read.table_options import KEYS as TABLE_KEYS
from dist_cs.store.location import Location, Place, reading

ROWS, EDGES, TABLES = "rows", "edges", "tables"

_JOB_FILE = re.compile(r".*\.toml|.*://.*\.toml\?.*", re.IGNORECASE)
_TYPED = re.compile(r"([^=/\\:]+=)(.+)")


class Key(NamedTuple):
    """What a job file needs to know of a flag."""

    keyword: str
    switch: bool = False
    several: bool = False  # whether it takes a list
    place: bool = False  # whether it names a file or a folder
    source: bool = False  # whether that holds a table, so that a database's may stand in for it


def is_job_file(source: Source) -> bool:
    return isinstance(source, str | os.PathLike) and _JOB_FILE.fullmatch(os.fspath(source)) is not None


def read_job(place: Place, keys: Mapping[str, Key]) -> dict[str, Any]:
    """Return a job file's values under their keywords: as the command line would give them, and with whole paths."""
    file = Location.of(place)
    with reading(file):
        if not file.is_file():
            raise InputError(f"The job file {file} does not exist. Check the path.")
        content = file.read()
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeError:
        raise InputError(f"{file} is not text in UTF-8, as a job file must be. Save it in that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{file} is not valid TOML: {error}. Text needs quotes, as in label_delay = "7d". Text with a backslash '
            "needs single ones."
        ) from None
    return _JobFile(str(file), place.shown if isinstance(place, Location) else os.fspath(place)).values(document, keys)


def with_job(
    nodes: Source | None, edges: Source | None, options: Mapping[str, Any], *, graph: bool = True
) -> tuple[Source | None, Source | None, dict[str, Any]]:
    """Return the arguments of a reading. If `nodes` is a job file, its keys stand in for those that were left out."""
    if not is_job_file(nodes):
        return as_source(nodes), edges, dict(options)
    from dist_cs.cli.job_keys import job_keys  # the parser alone knows every flag

    values = read_job(nodes, job_keys())  # type: ignore[arg-type]
    own = {name: value for name, value in values.items() if name in OPTIONS}
    own |= {name: Several(value) for name, value in own.items() if OPTIONS[name].repeats and isinstance(value, list)}
    if not graph and (linking := graph_keys(values)):
        raise InputError(f'{Location.of(nodes)} has the key "{linking[0]}", so read it with Graph.read.')  # type: ignore[arg-type]
    if isinstance(values.get(ROWS), list) or not (values.keys() & {ROWS, EDGES} or edges is not None):
        raise needs_rows(nodes)  # type: ignore[arg-type]
    given = {name: value for name, value in options.items() if value is not None}
    return values.get(ROWS), values.get(EDGES) if edges is None else edges, own | given


def graph_keys(values: Mapping[str, Any]) -> list[str]:
    """Return those of a job's keys that a plain table has no use for."""
    return [name for name in values if name in (EDGES, TABLES) or (name in OPTIONS and OPTIONS[name].graph)]


def needs_rows(job: Place) -> InputError:
    return InputError(
        f'{Location.of(job)} must name one table of rows, as in rows = "payments.csv", above any [section].'
    )


@dataclass(frozen=True)
class _JobFile:
    name: str  # as messages call it
    place: str

    def values(self, document: Mapping[str, Any], keys: Mapping[str, Key]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for written, value in document.items():
            key = keys.get(written.replace("-", "_"))
            if key is None:
                raise InputError(f"{self.name}: {shown(written)} is no key of a job file.{_hint(written, value, keys)}")
            if key.keyword in values:
                raise InputError(f"{self.name}: the key {shown(written)} is there in two spellings. Keep one.")
            is_tables = key.keyword == TABLES
            values[key.keyword] = self._tables(value, keys) if is_tables else self._value(written, key, value)
        return {keyword: value for keyword, value in values.items() if value not in (False, [], {})}

    def _value(self, name: str, key: Key, value: Any) -> Any:
        if key.switch:
            if not isinstance(value, bool):
                raise self._wrong(name, "true or false, with no quotes")
            return value
        if key.keyword == "cost" and _is_interval(value):
            return "{}:{}".format(*value)
        if key.keyword == EDGES:
            return self._edges(value)
        if isinstance(value, dict) and key.several and not key.source:  # such as link = { payer = "accounts" }
            return [f"{left}={one}" for left, right in value.items() for one in self._assigned(name, key, right)]
        if not isinstance(value, list):
            return self._one(name, key, value)
        if not key.several:
            raise self._wrong(name, "one value")
        return [self._one(name, key, one) for one in value]

    def _assigned(self, name: str, key: Key, value: Any) -> list[str]:
        if not isinstance(value, list):
            return [self._text(name, value)]
        return [repr(value)] if key.keyword == "set" else [self._text(name, one) for one in value]

    def _one(self, name: str, key: Key, value: Any) -> Any:
        if key.source:
            return self._source(name, value)
        return self._path(name, value) if key.place else self._text(name, value)

    def _text(self, name: str, value: Any) -> str:
        if isinstance(value, list | dict):
            raise self._wrong(name, "text or a number")
        if isinstance(value, bool):
            return str(value).lower()
        return value.isoformat() if isinstance(value, date) else str(value)

    def _path(self, name: str, path: Any) -> str:
        if not isinstance(path, str) or not path:
            raise self._wrong(name, "a path in quotes")
        if "://" in path:
            return path
        if "://" not in self.place:
            return os.path.join(os.path.dirname(self.place), os.path.expanduser(path))
        head, mark, query = self.place.partition("?")
        return path if os.path.isabs(path) else f"{head.rpartition('/')[0]}/{path}{mark}{query}"

    def _source(self, name: str, value: Any) -> Source:
        keys = value if isinstance(value, dict) else {"source": value}
        for key in keys:
            if key not in SOURCE_KEYS:
                raise InputError(
                    f"{self.name}: {shown(name)} has no key {shown(key)}.{suggestion(key, SOURCE_KEYS)} It takes "
                    '"source", with "table" or "query". The other keys of a job go above any [section].'
                )
        if "source" not in keys:
            raise InputError(f'{self.name}: {shown(name)} has no "source". Name its file, folder or database.')
        return source_in(keys | {"source": self._path(name, keys["source"])})

    def _edges(self, value: Any) -> list[Any]:
        """Return each file of edges as --edges takes it. A table such as { pays = "pays.csv" } gives them types."""
        if isinstance(value, list):
            return [source for one in value for source in self._edges(one)]
        if isinstance(value, dict) and "source" not in value:
            return [{kind: self._source(f"{EDGES}.{kind}", source)} for kind, source in value.items()]
        typed = _TYPED.fullmatch(value) if isinstance(value, str) else None
        if typed and not os.path.exists(self._path(EDGES, value)):
            return self._edges({typed[1][:-1]: typed[2]})
        return [self._source(EDGES, value)]

    def _tables(self, tables: Any, job_keys: Mapping[str, Key]) -> dict[str, dict[str, Any]]:
        """Settle each table's source. Its other keys are checked where Python's `tables=` is."""
        if not isinstance(tables, dict) or not all(isinstance(keys, dict) for keys in tables.values()):
            raise self._wrong(
                TABLES, 'a section for each table, such as [tables.accounts] with source = "accounts.csv"'
            )
        settled = {}
        for name, keys in tables.items():
            if strays := [key for key in keys if key not in TABLE_KEYS and key.replace("-", "_") in job_keys]:
                advice = (
                    'A table names its ids with "key".' if strays[0] == "id" else "Move it above the first [section]."
                )
                raise InputError(
                    f"{self.name}: {shown(strays[0])} is a key of the whole job, but stands in the section of the "
                    f"table {shown(name)}. {advice}"
                )
            if "source" not in keys:
                misspelt = [key for key in keys if suggestion(key, ["source"])]
                hint = f' Did you mean "source" by {shown(misspelt[0])}?' if misspelt else ""
                raise InputError(f'{self.name}: the table {shown(name)} has no "source".{hint}')
            source = self._source(f"{TABLES}.{name}", {key: keys[key] for key in SOURCE_KEYS if key in keys})
            settled[name] = {key: value for key, value in keys.items() if key not in SOURCE_KEYS} | {"source": source}
        return settled

    def _wrong(self, name: str, wanted: str) -> InputError:
        return InputError(f"{self.name}: {shown(name)} takes {wanted}.")


def _hint(name: str, value: Any, keys: Mapping[str, Key]) -> str:
    if isinstance(value, dict) and "source" in value and not suggestion(name, [ROWS, EDGES]):
        return f" A related table's section is named {shown(f'tables.{name}')}."
    if name in ("table", "query") and isinstance(value, str):
        return f' It goes beside its source, as in rows = {{ source = "bank.sqlite", {name} = "..." }}.'
    near = suggestion({"nodes": ROWS, "key": "id"}.get(name, name), keys)
    return near or " The keys are the flags that `dist-cs fit --help` and the other commands list."


def _is_interval(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(type(one) in (int, float) for one in value)
