"""The related tables of a prepared folder. They are kept whole and as they were written, and read when it is opened."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dist_cs.errors import InputError
from dist_cs.read.database import Database
from dist_cs.read.links import link_names
from dist_cs.read.names import fold
from dist_cs.read.nodes import Fitted, NodeReader
from dist_cs.read.options import ReadOptions, Schema
from dist_cs.read.related import TableReader
from dist_cs.read.relating import read_database
from dist_cs.read.table_options import ROWS_KIND, table_options
from dist_cs.read.timing import Timed
from dist_cs.shards.folder import RELATED
from dist_cs.shards.sample import GraphSample, TableSample


def written_tables(given: Any, schema: Schema) -> tuple[Schema, dict[str, pa.Table]]:
    """Return the schema with the options of the tables, and their cells under the names of their files."""
    options = {} if given is None else table_options(given, schema, fitted=False)
    if options:
        _check_rows(schema)
    cells = {}
    for place, (name, one) in enumerate(options.items()):
        raw = TableReader.open(name, one, (), fitted=False).raw
        columns = {column: values for column, values in raw.columns.items() if column not in raw.unnamed}
        cells[f"{RELATED}{place}"] = pa.table(columns).combine_chunks()
    return replace(schema, related={name: one.wanted for name, one in options.items()}), cells


def related_kinds(schema: Schema) -> set[str]:
    """Return the folded kinds that the tables may hold, before they have been read."""
    links = [option for table in schema.related.values() for option in table.schema.link]
    return set(map(fold, [*schema.related, *link_names(links), *(option.rpartition("=")[2] for option in links)]))


def with_tables(sample: TableSample, options: Mapping[str, Any], like: Fitted | None) -> TableSample:
    """Return a sample with the related tables that were given now, or else with those that the folder keeps."""
    prepared, given = sample.prepared, options.get("tables")
    related = {} if given is not None else prepared.schema.related
    if given is None and related:
        given = {name: prepared.read(f"{RELATED}{place}") for place, name in enumerate(related)}
    schema = replace(sample.schema, related=related if like is None else like.schema_.related)
    if not given and not schema.related:
        return sample
    _check_rows(schema)
    if not isinstance(sample, GraphSample) or sample.timeline is None or not sample.timed:
        raise _not_for_these_rows()
    clock, moment = sample.timeline.clock, sample.source.moment
    reader = NodeReader(schema, ReadOptions(tables=given, as_of=None if moment is None else clock.spelt(moment)), like)
    reader.timed, reader.numbered = Timed(sample.times, clock, on_edges=False), sample.numbered
    reader.links = sample.with_link_values().links
    database: Database | None = read_database(reader, sample.ids)
    return replace(
        sample,
        schema=replace(sample.schema, related=reader.schema.related),
        warnings=(*sample.warnings, *reader.warnings),
        database=database,
        tables=database and replace(database, keys={}),
    )


def _check_rows(schema: Schema) -> None:
    if schema.time is None or not schema.link or any(fold(one).endswith(f"={ROWS_KIND}") for one in schema.link):
        raise _not_for_these_rows()


def _not_for_these_rows() -> InputError:
    return InputError(
        "A prepared graph can have related tables only if its rows have a --time, and a --link to something other "
        "than the rows themselves. Give the files themselves to `dist-cs fit`."
    )
