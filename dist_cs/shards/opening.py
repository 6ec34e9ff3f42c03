"""Open a prepared folder: settle the options, and read the labels, the split and the lists of the queue."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.read.clock import Clock
from dist_cs.read.ids import id_column
from dist_cs.read.labels import Classes, Labels, confirmed_only, read_labels
from dist_cs.read.nodes import Fitted, NodeReader
from dist_cs.read.options import NO_ZONE, ReadOptions, Schema, divide, flag
from dist_cs.read.raw_table import RawTable
from dist_cs.read.review import ReviewReader
from dist_cs.read.timing import Timed, late_labels
from dist_cs.shards.folder import CLASSES, LABELS, POSITION, SPLITS, TIME, Prepared
from dist_cs.shards.labels import Labelling
from dist_cs.shards.plan import keys_of
from dist_cs.shards.rows import RowMaker
from dist_cs.shards.scanning import Scanner

Array = NDArray[Any]

_OF_LABELS = (
    *("label", "positive", "negative", "label_time", "label_delay", "unlabelled", "trust"),
    *("labels", "splits", "split", "no_test", "positives_only", "horizon", "as_of"),
)
_OF_FILES = ("encoding", "decimal", "date_format", "time_zone", "unknown_ids")
_OF_THE_QUEUE = ("only", "keep", "by", "exclude", "since", "from_")
_INHERITED = (
    "positive",
    "negative",
    "label_delay",
    "drop",
    "only",
    "keep",
    "by",
    "unlabelled",
    "trust",
    "other_roles",
)


class Opened(NamedTuple):
    maker: RowMaker
    """At the end of the data."""
    moment: float | None
    """Of --as-of, now or when the folder was prepared."""
    classes: Classes | None
    read_options: ReadOptions
    warnings: list[str]


def open_rows(scanner: Scanner, options: Mapping[str, Any], like: Fitted | None) -> Opened:
    """Return the way to make any of the folder's rows into a table, as these options and this model read them."""
    prepared = scanner.prepared
    schema, read_options = _options(prepared, options, like)
    reader = NodeReader(schema, read_options, None if like is None else _Classes.of(like, schema))
    if like is not None:
        reader.check_against(like, options)
    split_in_blocks = read_options.splits is None and prepared.has(f"0.{SPLITS}")
    read_options = reader.read_options = _with_raw_tables(prepared, reader)
    annotated = [_ids(raw, schema) for raw in (read_options.labels, read_options.splits) if raw is not None]
    lists = ReviewReader(RawTable("", {}, range(0)), pa.array([], pa.string()), schema, schema, [])
    exclude = (
        None if read_options.exclude is None else pa.table({"id": keys_of(lists.excluded_ids(read_options.exclude))})
    )
    found = scanner.find(annotated, others=True) if annotated else _some_rows(prepared)
    texts, codes, classes = None, np.empty(0, np.int8), None
    if read_options.labels is None and prepared.has(CLASSES) and schema.label is not None:
        texts, (codes, classes, warnings) = _in_blocks(prepared, reader)
        reader.warnings += warnings
    table, moment = _named(prepared, found, reader)
    labelling = _labelling(found, table, texts, codes, read_options.labels is not None)
    labelling = replace(labelling, split_in_blocks=split_in_blocks)
    line = table.timeline and replace(table.timeline, times=None, verdicts=None)
    maker = RowMaker(prepared, table.schema, labelling, prepared.content, read_options.split, exclude, line)
    warnings = [*prepared.warnings, *table.warnings]
    if table.timeline is not None and table.timeline.on_edges and moment is None:
        warnings += late_labels(table.timeline, table.timeline.before(table.now))
    read_options = replace(read_options, labels=None, splits=None)
    return Opened(maker, moment, classes or table.classes, read_options, warnings)


def _some_rows(prepared: Prepared) -> pa.Table:
    """Return a row that no file names, with which the options of time can be checked."""
    return prepared.rows_at(prepared.positions(np.zeros(1, np.int64)), ()).append_column("named", [[False]])


def _in_blocks(prepared: Prepared, reader: NodeReader) -> tuple[pa.Array, Labels]:
    """Return the different texts of the labels that the blocks hold, and what each means."""
    schema, found, name = reader.schema, prepared.read(CLASSES), str(prepared.schema.label)
    raw = RawTable(f"the labels of {prepared.folder}", {name: found["label"]}, range(1, len(found) + 1))
    raw.require(str(schema.label), "Give a file that has it with --labels.")
    if schema.label_time is not None and schema.label_time != getattr(
        reader.like and reader.like.schema_, "label_time", None
    ):
        raw.require(schema.label_time, "Give the labels and their times in a file, with --labels.")
    times = found["rows"].to_numpy()
    labels = read_labels(raw, name, schema, reader.model_classes(), times)
    if schema.positives_only:
        labels = confirmed_only(labels, f'{raw.name}: column "{name}"', prepared.rows, times)
    return found["text"].combine_chunks(), labels


def _labelling(found: pa.Table, table: Table, texts: pa.Array | None, codes: Array, by_id: bool) -> Labelling:
    positions = found[POSITION].to_numpy()
    named = np.flatnonzero(found["named"].to_numpy())
    named, dated = named[np.argsort(positions[named])], None
    if by_id and table.schema.label_time is not None and table.timeline and (given := table.timeline.verdicts):
        order = np.argsort(positions[given.rows], kind="stable")
        dated = positions[given.rows[order]], given.times[order], given.codes[order]
    split = None if table.split is None else table.split[named]
    return Labelling(texts, codes, positions[named], table.labels[named] if by_id else None, split, dated)


@dataclass
class _Classes:
    """A model, as far as labels alone are read for it."""

    schema_: Schema
    classes_: Any
    costly_class_: Any
    encoder_: FeatureEncoder

    @classmethod
    def of(cls, like: Fitted, schema: Schema) -> "_Classes":
        return cls(schema, like.classes_, getattr(like, "costly_class_", like.classes_[1]), FeatureEncoder([]))


def _options(prepared: Prepared, options: Mapping[str, Any], like: Fitted | None) -> tuple[Schema, ReadOptions]:
    saved = prepared.schema
    if prepared.timed:  # there a horizon is only the length of one backtest's periods
        saved = replace(saved, horizon=None)
    if like is not None:
        saved = replace(saved, horizon=like.schema_.horizon, positives_only=like.schema_.positives_only)
        inherited = {name: getattr(like.schema_, name) for name in _INHERITED}
        saved = saved.updated(**inherited, label=saved.label or like.schema_.label)
        if saved.label_time is None:
            saved = saved.updated(label_time=like.schema_.label_time, label_time_order=like.schema_.label_time_order)
    schema, read_options = divide(options, saved, graph=True)
    for name in options.keys() - {*_OF_LABELS, *_OF_FILES, *_OF_THE_QUEUE, "drop", "tables"}:
        if getattr(schema, name, options[name]) == getattr(saved, name, None):
            continue
        raise InputError(f"{prepared.folder} is prepared already. Give {flag(name)} to `dist-cs prepare`.")
    if schema.label is None and read_options.labels is not None:
        schema = schema.updated(label="label")
    return _with_zone(prepared, schema, None if like is None else like.schema_), read_options


def _with_zone(prepared: Prepared, schema: Schema, fitted: Schema | None) -> Schema:
    """Settle the zone in which the folder's times are shown: a model's, or else that of --time-zone."""
    own = schema.clock_zone
    if fitted is None:
        return schema if own in (None, NO_ZONE) else schema.updated(clock_zone=schema.time_zone)
    formats = Schema().updated(date_format=fitted.date_format).updated(date_format=schema.date_format).date_format
    schema = schema.updated(date_format=formats, time_zone=schema.time_zone or fitted.time_zone)
    if own is None or fitted.clock_zone is None:
        return schema
    if own == NO_ZONE != fitted.clock_zone:
        raise InputError(
            f"The times in {prepared.folder} have no time zone, but the model's had one. Prepare it again, with "
            "--time-zone to name theirs."
        )
    if fitted.clock_zone == NO_ZONE != own:
        if prepared.schema.time_zone is None:
            raise InputError(
                f"The times in {prepared.folder} have a time zone, but the model was fitted on times with none. "
                "Prepare it again, with --time-zone to name that of the fit's."
            )
        return schema
    return schema.updated(clock_zone=fitted.clock_zone)


def _with_raw_tables(prepared: Prepared, reader: NodeReader) -> ReadOptions:
    """Read the labels and the split: the files that were given now, or else those that the folder keeps."""
    read_options, schema = reader.read_options, reader.schema
    if read_options.splits is None and read_options.split is None:
        read_options = replace(read_options, split=prepared.split)
    raw_tables: dict[str, RawTable | None] = {}
    for name, role, column in (
        (LABELS, "the label table", schema.label),
        (SPLITS, "the split table", read_options.split),
    ):
        raw_tables[name] = None
        if (source := getattr(read_options, name)) is not None:
            raw_tables[name], _ = reader.open_beside(source, role, column)
        elif prepared.has(name):
            table = prepared.read(name)
            columns = dict(zip(table.column_names, table.columns, strict=True))
            raw_tables[name] = RawTable(f"the {name} of {prepared.folder}", columns, range(1, len(table) + 1))
        elif name == LABELS and prepared.has(CLASSES):
            continue
        elif column is not None and (name == SPLITS or reader.like is None):
            raise InputError(
                f'{prepared.folder} was prepared without {name}. Give column "{column}" in a file, with --{name}.'
            )
    return replace(read_options, labels=raw_tables[LABELS], splits=raw_tables[SPLITS])


def _ids(raw: RawTable, schema: Schema) -> pa.Array:
    names = id_column(raw, raw.require(schema.id or "id", "")).combine_chunks().cast(pa.large_string())
    return keys_of(pc.utf8_trim_whitespace(names))


def _named(prepared: Prepared, found: pa.Table, reader: NodeReader) -> tuple[Table, float | None]:
    """Read what the files say of the rows that were found, with the messages of a graph in memory.

    Return those rows with nothing yet cut by time, and the moment of --as-of.
    """
    schema, time = reader.schema, prepared.time
    reader.schema = replace(schema, link=(), drop=(), category=(), only=(), keep=(), by=())
    if reader.read_options.labels is None:
        reader.schema = replace(
            reader.schema, label=None, label_time=None if schema.horizon is None else schema.label_time
        )
    reader.checks_ids = False
    reader.read_options = replace(reader.read_options, exclude=None, since=None)
    clock = Clock.of(time is not None and time.dated, schema.time_order, schema.clock_zone)
    if time is not None and time.as_of is not None:
        asked = clock.given(reader.read_options.as_of, "--as-of", schema)
        if asked is None:
            reader.read_options = replace(reader.read_options, as_of=clock.spelt(time.as_of))
        elif asked > time.as_of:
            raise InputError(
                f"{prepared.folder} was prepared as of {clock.words(time.as_of)}, and holds nothing later. Give an "
                "earlier --as-of, or prepare it again."
            )
        if prepared.timed:  # the later rows are gone, but a file of labels may still name them
            reader.schema = replace(reader.schema, unknown_ids="skip")
    fields = reader.fields(RawTable(str(prepared.folder), {schema.id or "id": found["id"]}, range(1, len(found) + 1)))
    if time is not None:
        times = np.array([time.first, time.last]) if time.on_edges else found[TIME].to_numpy()
        reader.timed = Timed(times, clock, time.on_edges)
    table = Table(**fields, **reader.timing(fields["labels"]), warnings=tuple(reader.warnings))
    line = table.timeline
    if time is not None and line is not None:
        line = replace(line, now=line.clock.after(time.last))
    schema = schema.updated(label_time_order=table.schema.label_time_order)
    moment = None if line is None else line.clock.given(reader.read_options.as_of, "--as-of", schema)
    return replace(table, schema=schema, timeline=line), moment
