"""The files of `predict --state`. They are read as any later file is, and then become typed rows and labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dist_cs.data.graph import Graph
from dist_cs.data.table import Table
from dist_cs.errors import InputError, warn
from dist_cs.live.model import RowModel
from dist_cs.live.related_files import RelatedFile, link_values, read_related, typed_cells
from dist_cs.live.runs import Label, TypedRows
from dist_cs.read.clock import ignored_dates
from dist_cs.read.columns import decoded, is_text
from dist_cs.read.ids import id_column, positions, present_ids
from dist_cs.read.labels import list_of_cases, read_labels
from dist_cs.read.names import match
from dist_cs.read.nodes import NodeReader
from dist_cs.read.options import NO_ZONE, Schema, flag
from dist_cs.read.raw_table import RawTable
from dist_cs.read.single_cells import id_name
from dist_cs.read.sources import DatabaseTable
from dist_cs.read.time_columns import is_unix, read_label_times
from dist_cs.read.zones import DAY
from dist_cs.read.zoning import NAME_THE_ZONE
from dist_cs.run.inputs import Inputs

_SETTLED = ("label_delay", "horizon")


@dataclass(frozen=True)
class Files:
    table: Table | None
    """The rows, with no labels."""
    others: dict[str, pa.ChunkedArray]
    """Their columns that the model does not read. A later model may."""
    along: dict[int, list[Label]]
    """The labels that their own file gives some of them."""
    labels: list[tuple[Any, str, Label]]
    """Those of --labels, each with its id as it was written and as text."""
    related: list[RelatedFile]

    @classmethod
    def read(cls, inputs: Inputs, model: RowModel) -> "Files":
        estimator, options = model.for_rows_alone, dict(inputs.options)
        tables = options.pop("tables", {})
        reader = NodeReader.of(estimator, options, graph=bool(model.links))
        for name in _SETTLED:
            if getattr(reader.schema, name) != getattr(estimator.schema_, name):
                raise InputError(f"A state's history follows the model's own {flag(name)}. Leave it out.")
        table, others, along = None, dict[str, pa.ChunkedArray](), dict[int, list[Label]]()
        if inputs.nodes is not None:
            options.pop("labels", None)
            table, others, along = _rows(inputs.nodes, reader, options, model)
        labels = [] if reader.read_options.labels is None else _label_file(reader, model)
        if table is not None and table.timed and reader.read_options.as_of is not None:
            labels = [one for one in labels if one[2].time is None or one[2].time < table.now]
        for message in reader.warnings:
            warn(message)
        return cls(table, others, along, labels, read_related(tables, model, reader.schema, reader.read_options.as_of))

    def rows(self, places: np.ndarray, model: RowModel) -> TypedRows:
        """Return the rows at these places of the table."""
        table, reader = self.table, model.reader
        assert table is not None
        columns = {name: column.take(places).to_pylist() for name, column in self.others.items()}
        links = {link.name: link for link in table.links} if isinstance(table, Graph) else {}
        for name in reader.columns:
            if name in reader.links:
                columns[name] = link_values(links[match(name, links) or name], places)
            else:
                column = table.features[match(name, table.features.column_names)].take(places)
                column = column if name in reader.texts else column.cast(pa.float64(), safe=False)
                columns[name] = typed_cells(column, dates=name in reader.dates)
        ids = [None] * len(places) if table.numbered else table.ids.take(places).to_pylist()
        times = table.times[places].tolist() if table.timed else [None] * len(places)
        labels = {new: self.along[old] for new, old in enumerate(places.tolist()) if old in self.along}
        return TypedRows(ids, [None if id is None else id_name(id) for id in ids], times, columns, labels)


def _rows(
    source: str | DatabaseTable, reader: NodeReader, options: dict[str, Any], model: RowModel
) -> tuple[Table, dict[str, pa.ChunkedArray], dict[int, list[Label]]]:
    schema, raw = reader.schema, reader.open(source, "the table")
    roles = [schema.id or "id", *schema.time_columns, schema.label, schema.label_time, reader.read_options.split]
    read = {raw.find(name) for name in (*roles, *model.reader.columns) if name}
    unread = [name for name in raw.columns if name not in read]
    if raw.decimal and any(pa.types.is_floating(raw.columns[name].type) for name in unread):
        # They may be codes such as 007, which a later model needs as they were written. Dropped columns stay so.
        raw = replace(reader, schema=replace(schema, drop=(*schema.drop, *unread)), warnings=[]).open(
            source, "the table"
        )
    if model.history is not None:
        raw.require(
            schema.id or "id", "With --state, timed rows need ids, so that each counts once. Name them with --id."
        )
    ids = present_ids(raw, name) if (name := raw.find(schema.id or "id")) else pa.array(np.arange(len(raw)))
    others = {name: column for name in unread if (column := _loggable(raw.columns[name])) is not None}
    along, label = {}, raw.find(schema.label) if schema.label else None
    if label is not None and len(raw):
        along = {
            place: [one]
            for place, one in _labels(raw, label, schema, model)
            if one.code or not model.reader.cases_alone
        }
    for name in (label, schema.label_time and raw.find(schema.label_time)):
        raw.columns.pop(name or "", None)
    options.pop("label", None)
    table = (Graph if model.links else Table).read(raw, like=model.for_rows_alone, **options)
    if len(table) < len(ids):  # --as-of has left some out
        kept = positions(pa.chunked_array([table.ids]), ids)
        others = {name: column.take(kept) for name, column in others.items()}
        known = ((place, along[row]) for place, row in enumerate(kept.tolist()) if row in along)
        along = {place: some for place, some in known if some[0].time is None or some[0].time < table.now}
    return table, others, along


def _loggable(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return a column as numbers or text, if it can be either."""
    kind = (column := decoded(column)).type
    if pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
        return column.cast(pa.string()) if not pa.types.is_interval(kind) else None
    simple = is_text(column) or pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return column if simple else None


def _label_file(reader: NodeReader, model: RowModel) -> list[tuple[Any, str, Label]]:
    schema, label = reader.schema, reader.schema.label or "label"
    raw, name = reader.open_beside(reader.read_options.labels, "the label table", label)
    dated = raw.find(schema.label_time) if schema.label_time else None
    others = [column for column in raw.columns if column not in (name, dated)]
    if schema.positives_only and others and raw.find(label) is None:
        reader.warnings.append(list_of_cases(raw, label, others))
        others = []
    if (dated or schema.positives_only) and not others:
        raw.columns[label] = pa.chunked_array([pa.repeat(model.estimator.costly_class_, len(raw))])
    column = raw.require(label, "Name the column of labels with --label.")
    if dated is None and schema.time is not None:
        reader.warnings += ignored_dates(raw, {name, column}, "--label-time")
    present_ids(raw, name)
    ids = id_column(raw, name).to_pylist()
    labels = [(ids[place], id_name(ids[place]), one) for place, one in _labels(raw, column, schema, model)]
    seen: dict[tuple[str, float | None], int] = {}
    for id, own, one in labels:
        if seen.setdefault((own, one.time), one.code) != one.code:
            raise InputError(
                f'{raw.name}: the id "{id}" has both labels, and no time says which is the later. Keep one of the two, '
                "or name their times with --label-time."
            )
    return sorted(labels, key=lambda one: np.inf if one[2].time is None else one[2].time)


def _labels(raw: RawTable, column: str, schema: Schema, model: RowModel) -> Iterator[tuple[int, Label]]:
    """Yield the lines of a table that have a label, each with that."""
    found = read_labels(raw, column, schema, model.reader.classes)
    raw.warnings += found.warnings
    lines, times, dated = np.flatnonzero(found.codes >= 0), np.full(len(raw), np.nan), False
    if schema.label_time and (name := raw.find(schema.label_time)):
        times, clock = read_label_times(raw, name, schema)
        if (dated := clock.dated) != model.reader.dated is not None and not np.isnan(times[lines]).all():
            kinds = "plain numbers", "dates"
            raise InputError(
                f'{raw.name}: column "{name}" holds {kinds[dated]}, but the rows\' times are {kinds[not dated]}.'
            )
        checked = (
            dated
            and schema.clock_zone
            and not (schema.time_zone or is_unix(name, schema) or is_unix(schema.time or "", schema))
        )
        if checked and (clock.zone is None) != (schema.clock_zone == NO_ZONE) and (times[lines] % DAY > 0).any():
            raise InputError(
                f'{raw.name}: of the rows\' times and those in column "{name}", only one has a time zone. '
                + NAME_THE_ZONE
            )
    undated = Label(0), Label(1)
    for line, code, time in zip(lines.tolist(), found.codes[lines].tolist(), times[lines].tolist(), strict=True):
        yield line, undated[code] if time != time else Label(code, time, dated)
