"""One related table, from its source to its times, its links and its typed columns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.errors import InputError
from dist_cs.messages import counted, shown
from dist_cs.read import limits, spellings
from dist_cs.read.clock import Clock, Times
from dist_cs.read.columns import count_matches, decoded, is_text, no_columns
from dist_cs.read.database import OWN
from dist_cs.read.dates import DAY
from dist_cs.read.features import date_faults, with_dates
from dist_cs.read.formats import read_raw
from dist_cs.read.links import Link, link_names, read_links
from dist_cs.read.names import match
from dist_cs.read.options import Schema, TableSchema
from dist_cs.read.outlier_times import Outline, check_times
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.read.rounded import check_unrounded
from dist_cs.read.table_options import TableOptions
from dist_cs.read.time_columns import read_times
from dist_cs.read.values import NUMERIC, TypeInference

_GLANCE = 1_000  # cells, by which text is told from numbers and dates


@dataclass
class TableReader:
    """Its three steps are apart, as the kinds of its links and the meaning of its dates depend on the other tables."""

    name: str
    schema: Schema
    saved: TableSchema
    fitted: bool
    raw: RawTable
    warnings: list[str]
    times: Times | None = None
    clock: Clock | None = None

    @classmethod
    def open(cls, name: str, options: TableOptions, trust: tuple[str, ...], *, fitted: bool) -> TableReader:
        saved = options.wanted
        schema = replace(saved.schema, trust=trust)
        texts = [column for column, text in saved.is_text.items() if text]
        named = [*filter(None, [schema.id]), *schema.time_columns, *link_names(schema.link), *schema.drop]
        expected = Expected(
            [*named, *saved.is_text],
            encoding=schema.encoding,
            decimal=schema.decimal or ("," if schema.feature_decimal == "," else None),
            verbatim=[*named, *schema.category, *schema.formatted_columns, *texts],
            may_be_empty=True,
        )
        with _about(name):
            raw = read_raw(options.source, f"the table {shown(name)}", expected)
        return cls(name, schema, saved, fitted, raw, list(raw.warnings))

    def read_times(self, as_of: Any, of_rows: Schema, clock: Clock | None) -> None:
        """Read the times, and forget the rows from --as-of on. With no `clock` yet, they set the present."""
        if self.schema.time is None:
            return
        with _about(self.name):
            if not len(self.raw):  # nothing shows how its times are written
                self.raw.require(self.schema.time, 'Check its "time".')
                self.times = np.empty(0)
                return
            self.times, self.clock = read_times(self.raw, self.schema, as_of)
        if clock is not None and clock != self.clock:
            return  # the caller refuses that
        moment = (clock or self.clock).given(as_of, "--as-of", of_rows)
        if clock is None:
            check_times([(Outline.of(self.times, moment), self.raw.at)], self.schema, self.clock)
        if moment is not None:
            self.raw.keep(self.times < moment)
            self.times = self.times[self.times < moment]

    def read_links(self) -> dict[str, Link]:
        """Return the links, and the table's own key under `OWN`."""
        raw, schema = self.raw, self.schema
        with _about(self.name):
            links = {link.name: link for link in read_links(raw, schema.link)}
            if schema.id is not None:
                (key,) = read_links(raw, [raw.require(schema.id, 'Check its "key".')])
                links[OWN] = replace(key, kind=self.name)
                _check_key(raw, key)
            for link in links.values():
                check_unrounded(raw, link.name, schema)
        if not links:
            raise InputError(
                f'The table {shown(self.name)} has neither a "key" nor a "link", so nothing relates it to the rows. '
                "A parent needs its key, and a child the columns that it shares with the rows or their parents."
            )
        return links

    def read_columns(self, links: dict[str, Link]) -> tuple[pa.Table, Schema, dict[str, bool]]:
        """Return the other columns, the schema with what they showed, and which of them hold categories."""
        raw, schema = self.raw, self.schema
        with _about(self.name):
            wanted = self._as_fitted() if self.fitted else self._new_columns(links)
            plain = [found for found, text in wanted.values() if not text]
            inference = TypeInference(raw, plain, schema, schema.feature_decimal, fitted=self.fitted)
            columns, dates = {}, []
            for name, (found, text) in wanted.items():
                column, kind = (inference.categories(found), "categories") if text else inference.feature(found)
                columns[name] = pa.chunked_array([column.combine_chunks()])
                dates += [name] * (kind == "dates")
                del raw.columns[found]
        self.warnings += inference.warnings
        texts = {name: is_text(column) for name, column in columns.items()}
        if self.fitted:
            self._hold_to_fit(columns, dates)
            schema, texts = self.saved.schema, self.saved.is_text
        else:
            schema = replace(with_dates(schema, dates, inference.styles), feature_decimal=inference.found_mark)
            schema = replace(schema, trust=()).updated(**(self.clock.found if self.clock else {}))
        if self.times is not None:
            columns[str(schema.time)] = pa.chunked_array([self.times])
        return pa.table(columns) if columns else no_columns(len(raw)), schema, texts

    def _new_columns(self, links: dict[str, Link]) -> dict[str, tuple[str, bool]]:
        """Return each column that may become a feature, with its name in the file and whether it must be text."""
        raw, schema = self.raw, self.schema
        for name in schema.formatted_columns:
            raw.require(name, "Check --date-format.")
        dropped = [raw.require(name, "Check --drop.") for name in schema.drop]
        categories = [raw.require(name, "Check --category.") for name in schema.category]
        taken = {*dropped, *raw.unnamed, *map(raw.find, schema.time_columns), *(link.name for link in links.values())}
        return {
            name: (name, name in categories)
            for name, column in raw.columns.items()
            if name not in taken and column.null_count < len(column) and not _is_free_text(decoded(column))
        }

    def _as_fitted(self) -> dict[str, tuple[str, bool]]:
        """A column that is absent is missed only if the model reads it."""
        saved = self.saved.is_text
        return {name: (found, saved[name]) for name in saved if (found := self.raw.find(name)) is not None}

    def _hold_to_fit(self, columns: dict[str, pa.ChunkedArray], dates: list[str]) -> None:
        if faults := date_faults(self.raw.name, columns, dates, self.schema):
            raise InputError(faults[0])
        for name, column in columns.items():
            if is_text(column) and not self.saved.is_text[name] and column.null_count < len(column):
                values = column.drop_null()
                words = values.filter(pc.invert(pc.match_substring_regex(values, NUMERIC)))
                raise InputError(
                    f"{self.raw.name} has {shown((words if len(words) else values)[0].as_py())} in column "
                    f"{shown(name)}, where the model was fitted on numbers. Correct it or leave it blank."
                )

    def link_name(self, name: str) -> str:
        """Return a link's name as the fit spelt it."""
        return match(name, self.saved.links) or name


def first_time_of_day(times: Times, clock: Clock) -> float:
    """Return the first of these times that is not a midnight, or infinity."""
    return float(times[~at_midnight(times, clock)].min(initial=np.inf))


def at_midnight(times: Times, clock: Clock) -> np.ndarray:
    return clock.local(times) % DAY == 0


def event_times(schema: TableSchema, times: Times) -> Times:
    """Return after when a table's rows count as children. What has only a date may have come at any hour of it."""
    if schema.bare_dates is None:
        return times
    clock = Clock.of(True, None, schema.schema.clock_zone)
    bare = at_midnight(times, clock) & (times < schema.bare_dates)
    return np.where(bare, clock.from_local(clock.local(times) + DAY) - 1e-3, times)


@contextmanager
def _about(table: str) -> Iterator[None]:
    """The readers' advice names flags, whose place a related table's own keys take."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In the related table {shown(table)}, which takes its options as keys: {error}") from None


def _check_key(raw: RawTable, key: Link) -> None:
    if (blank := key.codes < 0).any():
        raise InputError(
            f"{raw.at(int(blank.argmax()))}: the key {shown(key.name)} is blank, as it is in "
            f"{counted(blank.sum(), 'row')}. Fill it in, or delete the row."
        )
    if len(key.values) < len(key.codes):
        code = int(np.bincount(key.codes).argmax())
        first, again = np.flatnonzero(key.codes == code)[:2]
        raise InputError(
            f"{raw.at(again)}: the key {shown(key.values[code].as_py())} in column {shown(key.name)} is repeated from "
            f"{raw.beside(first)} ({counted(len(key.codes) - len(key.values), 'repeat')} in all). Keep one row for "
            'each key. If the rows are versions or events, give the column as a "link" instead, and their "time".'
        )


def _is_free_text(column: pa.ChunkedArray) -> bool:
    """Names, addresses and comments differ in most rows, so no summary of them says anything."""
    if not is_text(column):
        return False
    given = column.filter(pc.not_equal(column, ""))
    if pc.count_distinct(given).as_py() <= min(max(limits.INDICATORS, len(given) / 2), limits.CATEGORIES):
        return False
    some = pc.utf8_trim_whitespace(given[:_GLANCE])
    return 2 * count_matches(some, rf"^[^\pL]*$|{NUMERIC}|{spellings.SHAPE}") < len(some)
