"""The related tables, read together with the rows: one clock for their times, and one numbering for their keys."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.errors import InputError
from dist_cs.messages import listed, shown
from dist_cs.read.clock import Clock, Times
from dist_cs.read.columns import is_text
from dist_cs.read.database import OWN, ROWS, Codes, Database, RelatedRows
from dist_cs.read.links import Link, read_links
from dist_cs.read.names import fold, match, suggestion
from dist_cs.read.nodes import NodeReader
from dist_cs.read.options import TableSchema
from dist_cs.read.raw_table import RawTable
from dist_cs.read.related import TableReader, at_midnight, event_times, first_time_of_day
from dist_cs.read.table_options import ROWS_KIND, table_options, trusted_in
from dist_cs.read.time_columns import is_unix
from dist_cs.read.timing import Timed
from dist_cs.read.zoning import NAME_THE_ZONE

_MISSPELT = 0.75  # the likeness to a parent's name, from which a kind is taken for a slip

Links = dict[str, dict[str, Link]]
"""By table, and then by column."""


def read_database(reader: NodeReader, ids: pa.Array) -> Database | None:
    """Read the tables of `tables=`, once the rows and any edges are read. They may give the rows their time."""
    given, fitted = reader.read_options.tables, reader.like is not None
    options = table_options({} if given is None else given, reader.schema, fitted=fitted)
    if unknown := [name for name in given or () if match(name, options) is None]:
        reader.warnings.append(f"The fit had no related table {listed(unknown)}, so it was left out.")
    if not options:
        return None
    readers = {
        name: TableReader.open(name, one, trusted_in(name, reader.schema), fitted=fitted)
        for name, one in options.items()
    }
    finer = _read_times(reader, list(readers.values()))
    links = {ROWS: {link.name: link for link in reader.links}}
    links |= {
        name: {one.link_name(link): own for link, own in one.read_links().items()} for name, one in readers.items()
    }
    links = _with_kinds(links)
    if any(link.kind == ROWS for own in links.values() for link in own.values()):
        links[ROWS][OWN] = _own_ids(reader, ids)
    values, codes = _numbered(links)
    tables = {}
    for name, one in readers.items():
        columns, schema, texts = one.read_columns(links[name])
        kinds = {column: link.kind for column, link in links[name].items()}
        found = TableSchema(schema=schema, timeless=one.saved.timeless, links=kinds, is_text=texts)
        if fitted:
            _check_as_fitted(name, found, reader.schema.related[name], one)
            found = reader.schema.related[name]
        elif finer and one.times is not None and one.clock is not None:
            found = replace(found, bare_dates=_bare_dates(one.times, one.clock))
        later = None if one.times is None else event_times(found, one.times)
        tables[name] = RelatedRows(found, codes[name], columns, one.times, later)
        reader.warnings += one.warnings
    database = Database(tables, {column: link.kind for column, link in links[ROWS].items()}, codes[ROWS], values)
    if not fitted:
        reader.warnings += _unconnected(database) + _all_too_late(reader, database)
        reader.schema = replace(reader.schema, related={name: table.schema for name, table in tables.items()})
    _time_the_rows(reader, database, readers)
    if reader.timed is not None and (not reader.timed.on_edges or reader.schema.horizon is not None):
        _refuse_untimed_children(database)
    return replace(database, unmatched=dict(_unmatched(reader, database)))


def _read_times(reader: NodeReader, tables: list[TableReader]) -> bool:
    """Read every table's times, and say whether what is scored has times of day."""
    schema, timed = reader.schema, reader.timed
    if schema.time is not None and timed is None:
        raise InputError(
            f'The rows have no column "{schema.time}". --time names their own time, and each related table has its '
            '"time" among its keys. For labels on an entity, leave it out.'
        )
    first = None if timed is None else (timed.clock, "the rows", is_unix(str(schema.time), schema))
    for one in tables:
        one.read_times(reader.read_options.as_of, schema, timed.clock if timed and not timed.on_edges else None)
        if one.clock is not None:
            own = one.clock, f"the table {shown(one.name)}", is_unix(str(one.schema.time), one.schema)
            first = first or own
            _check_clocks(first, own)
    if first is None or not first[0].dated:
        return False
    if timed is not None and not timed.on_edges:
        early = reader.early_rows()
        return not at_midnight(timed.times if early is None else timed.times[early], timed.clock).all()
    return any(not at_midnight(one.times, one.clock).all() for one in tables if one.clock and one.times is not None)


def _check_clocks(*pair: tuple[Clock, str, bool]) -> None:
    """Each clock comes with the words for its table, and with whether its times are Unix times."""
    (clock, name, _), (other, other_name, _) = pair
    if clock != other:
        kinds = ("plain numbers", "dates")
        raise InputError(
            f"The times of {other_name} are {kinds[other.dated]}, but those of {name} are {kinds[clock.dated]}. "
            "Write both in the same way, or give the numbers' format with --date-format."
        )
    if (clock.zone is None) != (other.zone is None):
        (_, plain, _), (_, zoned, unix) = sorted(pair, key=lambda one: one[0].zone is not None)
        if not unix:
            raise InputError(f"The times of {zoned} have a time zone, but those of {plain} have none. {NAME_THE_ZONE}")


def _bare_dates(times: Times, clock: Clock) -> float | None:
    """Midnight stands for a date until the table shows a time of day. A saved number must be finite."""
    until = first_time_of_day(times, clock)
    return min(until, sys.float_info.max) if (times < until).any() else None


def _time_the_rows(reader: NodeReader, database: Database, readers: Mapping[str, TableReader]) -> None:
    """Rows that have no time are scored at the end of the tables' times, as nodes are at the end of their edges'."""
    timed = reader.timed
    if not database.timed or (timed is not None and not timed.on_edges):
        return
    times = [table.event_times for table in database.timed if table.event_times is not None]
    times += [] if timed is None else [timed.times]
    if not sum(map(len, times)):
        as_of = reader.read_options.as_of
        raise InputError(
            "The related tables that have times have no rows. Check the export that made them."
            if as_of is None
            else f"Nothing in the data is from before --as-of {as_of}. Give a later one."
        )
    clock = next(one.clock for one in readers.values() if one.clock is not None) if timed is None else timed.clock
    every = np.concatenate(times)
    if not clock.dated:  # rows are scored just before their moment, which must still be after the last event
        every = np.append(every, clock.after(float(every.max())))
    reader.timed = Timed(every, clock, on_edges=True)


def _with_kinds(links: Links) -> Links:
    """Give each link one spelling of its kind, which is `ROWS` or a table's own name if it refers to that."""
    tables = [name for name in links if name != ROWS]
    spelt = {fold(name): name for name in tables} | {ROWS_KIND: ROWS}
    every = [(table, link) for table, own in links.items() for column, link in own.items() if column != OWN]
    for table, link in every:
        kind = spelt.setdefault(fold(link.kind), link.kind)
        where = f"The link {shown(link.name)}" + (f" of the table {shown(table)}" if table != ROWS else "")
        if kind in tables and OWN not in links[kind]:
            raise InputError(f'{where} refers to the table {shown(kind)}, which has no "key". Name its column.')
        if kind not in links and link.kind != link.name:
            hint = suggestion(kind, [*(name for name in tables if OWN in links[name]), ROWS_KIND], _MISSPELT)
            if hint or (table != ROWS and sum(fold(other.kind) == fold(kind) for _, other in every) == 1):
                raise InputError(
                    f"{where} has the kind {shown(kind)}, which is no table."
                    + (hint or f" The tables are {listed(tables, 12)}.")
                )
    return {
        table: {column: replace(link, kind=spelt[fold(link.kind)]) for column, link in own.items()}
        for table, own in links.items()
    }


def _own_ids(reader: NodeReader, ids: pa.Array) -> Link:
    if reader.numbered:
        raise InputError(
            f'A link of the kind "{ROWS_KIND}" holds the rows\' ids, but they have none. Name them with --id.'
        )
    (link,) = read_links(RawTable("the rows", {"id": pa.chunked_array([ids])}, range(len(ids))), ["id"])
    return replace(link, kind=ROWS)


def _numbered(links: Links) -> tuple[dict[str, pa.Array], dict[str, dict[str, Codes]]]:
    """Return the values of each kind, and each link's codes among those."""
    every, values = [link for own in links.values() for link in own.values()], {}
    for kind in dict.fromkeys(link.kind for link in every):
        parts = [link.values for link in every if link.kind == kind]
        common = pa.large_string() if any(map(is_text, parts)) else pa.int64()
        values[kind] = pa.chunked_array([part.cast(common) for part in parts], common).unique().sort()

    def codes(link: Link) -> Codes:
        places = pc.index_in(link.values.cast(values[link.kind].type), values[link.kind])
        return np.append(places.to_numpy(), np.int32(-1))[link.codes]

    return values, {table: {column: codes(link) for column, link in own.items()} for table, own in links.items()}


def _check_as_fitted(name: str, found: TableSchema, saved: TableSchema, one: TableReader) -> None:
    roles: dict[str, Sequence[object]] = {
        "time": [list(map(fold, schema.time_columns)) for schema in (one.schema, saved.schema)],
        "timeless": [found.timeless, saved.timeless],
        "key": [OWN in schema.links for schema in (found, saved)],
        "link": [{link: fold(kind) for link, kind in schema.links.items()} for schema in (found, saved)],
    }
    for key, (now, then) in roles.items():
        if now != then:
            raise InputError(
                f'The table {shown(name)} is given another "{key}" than at the fit, so the model\'s inputs would mean '
                "something else. Leave that key out, or fit again."
            )


def _unconnected(database: Database) -> list[str]:
    """Warn of the tables to which no chain of keys leads from the rows."""
    kinds, apart = (
        set(database.kinds.values()),
        {name: set(one.schema.links.values()) for name, one in database.tables.items()},
    )
    while reached := [name for name, own in apart.items() if own & kinds]:
        kinds = kinds.union(*map(apart.pop, reached))
    remedy = 'A link names its parent, as in "payer=accounts", and links that share values need the same kind.'
    return [f"No key connects the rows with the table {listed(apart)}, so it cannot help. {remedy}"] if apart else []


def _all_too_late(reader: NodeReader, database: Database) -> list[str]:
    """Warn of children that come after their rows, where that is their only way to the rows."""
    if reader.timed is None or reader.timed.on_edges or list(database.kinds) != [OWN]:
        return []
    times, late = np.append(reader.timed.times, -np.inf)[database.holders(ROWS, database.keys[OWN])], []
    for name, table in database.tables.items():
        own = [table.links[link] for link, kind in table.schema.links.items() if kind == ROWS]
        if own and table.event_times is not None and not any((table.event_times < times[one]).any() for one in own):
            late.append(name)
    message = (
        f"Nothing in the table {listed(late)} is from before its row's time, so no score sees it. If the rows are "
        "entities that are to be judged by what they did afterwards, leave out --time."
    )
    return [message] if late else []


def _refuse_untimed_children(database: Database) -> None:
    for name, table in database.tables.items():
        kinds = (kind for other, own in database.links.items() if other != name for kind in own.values())
        if table.times is None and not table.schema.timeless and table.links.keys() - {OWN} and name not in kinds:
            raise InputError(
                f'The table {shown(name)} has no "time", so every row would see all of it, the future too. Name the '
                "column that says when each of its rows became known. If they all were known from the start, give it "
                "timeless = true."
            )


def _unmatched(reader: NodeReader, database: Database) -> Iterator[tuple[tuple[str, str], int]]:
    """Count the keys that match no parent, and refuse a link that has mostly such keys."""
    codes = {ROWS: database.keys} | {name: table.links for name, table in database.tables.items()}
    if (early := reader.early_rows()) is not None and reader.timed is not None and not reader.timed.on_edges:
        codes[ROWS] = {link: keys[early] for link, keys in database.keys.items()}
    for table, kinds in database.links.items():
        for link, kind in kinds.items():
            if link == OWN or kind not in codes:
                continue
            values, parents, keys = database.values[kind], codes[kind][OWN], codes[table][link]
            keys = keys[keys >= 0]
            lost = keys[np.bincount(parents + 1, minlength=len(values) + 1)[keys + 1] == 0]
            if len(lost):
                yield (table, link), len(lost)
            # The rows may be few of those that a table names, such as the labelled ones, or those to be scored today.
            few_rows = kind == ROWS and len(lost) < len(keys)
            if 2 * len(lost) > len(keys) and not few_rows and reader.checks_parents:
                where = shown(link) + (f" of the table {shown(table)}" if table != ROWS else "")
                raise InputError(
                    f"In the link {where}, {len(lost):,} of {len(keys):,} keys match none of "
                    f"{'the rows' if kind == ROWS else f'the table {shown(kind)}'}. They look like "
                    f"{listed(values.take(np.unique(lost)[:3]).to_pylist())}, and the parents' like "
                    f"{listed(values.take(parents[parents >= 0][:3]).to_pylist()) or 'nothing, as there are none'}. "
                    "Check that these are the right columns, written alike, and that the export is whole."
                )
