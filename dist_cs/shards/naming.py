"""Give the rows of a prepared graph their labels and subsets, and choose those that the driver holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.digests import digest
from dist_cs.data.saved_split import SavedSplit, labels_lost
from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.read.clock import Clock
from dist_cs.read.ids import id_column
from dist_cs.read.nodes import Fitted, NodeReader
from dist_cs.read.options import NO_ZONE, ReadOptions, Schema, divide, flag
from dist_cs.read.raw_table import RawTable
from dist_cs.read.review import ReviewReader
from dist_cs.read.subsets import TEST, TRAIN
from dist_cs.read.timing import Timed
from dist_cs.shards.folder import LABELS, SPLITS, TIME, Prepared
from dist_cs.shards.plan import keys_of
from dist_cs.shards.rows import Dating, RowMaker
from dist_cs.shards.scanning import Scanner

Array = NDArray[Any]

MOST_LABELLED = 100_000  # rows that train, validate, calibrate and test
SAMPLE = 100_000  # rows from which the scaling is learnt, unless they have more than _SAMPLE_CELLS
_SAMPLE_CELLS = 2**22

_OF_LABELS = (
    *("label", "positive", "negative", "label_time", "label_delay", "unlabelled", "trust"),
    *("labels", "splits", "split", "no_test"),
)
_OF_FILES = ("encoding", "decimal", "date_format", "time_zone", "unknown_ids")
_OF_THE_QUEUE = ("only", "keep", "by", "exclude", "since", "from_")
_INHERITED = ("positive", "negative", "label_delay", "drop", "only", "keep", "by", "unlabelled", "trust", "other_roles")


@dataclass(frozen=True, eq=False)
class Named:
    """Every row that a file names or that is in the sample, without its features."""

    table: Table
    positions: Array
    core: Array
    """The sorted positions of those from which a model learns, and by which it is judged."""
    stands_for: tuple[float, float]
    """How many labelled rows of the other class, and of the costly one, there are for each in the core."""
    maker: RowMaker
    since: Any

    def places(self, positions: Array) -> Array:
        """Return the place of each position among these rows, or their number if it is not among them."""
        found = np.minimum(self.positions.searchsorted(positions, sorter=self._order), len(self._order) - 1)
        return np.where(self.positions[self._order[found]] == positions, self._order[found], len(self.positions))

    @cached_property
    def dating(self) -> Dating | None:
        if self.maker.line is None or self.table.timeline is None:
            return None
        line, verdicts = self.maker.line, self.table.timeline.verdicts
        return Dating(replace(line, verdicts=verdicts and replace(verdicts, rows=self.positions[verdicts.rows])))

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.positions)


def name_rows(scanner: Scanner, options: Mapping[str, Any], like: Fitted | None) -> Named:
    """Read the labels, the split and the lists of the queue, and find their rows."""
    prepared = scanner.prepared
    schema, read_options = _options(prepared, options, like)
    reader = NodeReader(schema, read_options, None if like is None else _Classes.of(like, schema))
    read_options = reader.read_options = _with_raw_tables(prepared, reader)
    annotated = [_ids(raw, schema) for raw in (read_options.labels, read_options.splits) if raw is not None]
    lists = ReviewReader(RawTable("", {}, range(0)), pa.array([], pa.string()), schema, schema, [])
    excluded, earlier = (keys_of(ids) for ids in lists.named_ids(read_options))
    # Even without their labels, a model scores the rows that trained it with the trees that did not see them.
    trained, tested = (_fitted_ids(like, subset) for subset in (TRAIN, TEST))
    columns = max(prepared.of_block("features", 0).num_columns, 1)
    stride = math.ceil(prepared.rows / min(SAMPLE, _SAMPLE_CELLS // columns))
    found = scanner.find([*annotated, excluded, earlier, trained, tested], stride)
    table = _labelled(prepared, found, reader)

    # A row that no file names can have a label only because its delay passed. It then stands for the rows not sampled.
    keys, sampled, labels = keys_of(table.ids), found["sampled"].to_numpy(), table.labels
    is_annotated = pc.is_in(keys, pa.chunked_array(annotated, pa.large_string())).to_numpy(zero_copy_only=False)
    weights = np.where(is_annotated, 1, stride * sampled)
    classes = [np.flatnonzero((labels == label) & (weights > 0)) for label in (0, 1)]
    chosen = _labelled_sample(classes)
    other, costly = (
        weights[rows].sum() / len(some) if len(some) else 1.0 for rows, some in zip(classes, chosen, strict=True)
    )
    core = (sampled | pc.is_in(keys, trained).to_numpy(zero_copy_only=False)) & (labels < 0)
    core[np.concatenate(chosen)] = True
    if max(other, costly) > 1:
        warning = (
            f"Of about {round(weights[labels >= 0].sum()):,} labelled rows, a sample of {sum(map(len, chosen)):,} that "
            "favours the rarer class is used. The probabilities and the figures are corrected for that."
        )
        table = replace(table, warnings=(*table.warnings, warning))
    line = table.timeline and replace(table.timeline.settled(), times=None, verdicts=None)
    if line is not None and not reader.has_labels:
        line = replace(line, unlabelled="unknown")
    forgotten = _forgotten(like, table)
    excluded = pa.concat_arrays([excluded, forgotten])
    exclude = pa.table({"id": excluded}) if read_options.exclude is not None or len(forgotten) else None
    maker, positions = RowMaker(prepared, table.schema, read_options.split, exclude, line), found["position"].to_numpy()
    return Named(table, positions, np.sort(positions[core]), (float(other), float(costly)), maker, read_options.since)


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


def _fitted_ids(like: Fitted | None, subset: int) -> pa.Array:
    kept = getattr(like, "saved_split_", None)
    if kept is None:
        return pa.array([], pa.large_string())
    return keys_of(kept.ids.filter(kept.subsets == subset)[:MOST_LABELLED])


def _forgotten(like: Fitted | None, table: Table) -> pa.Array:
    """Return the ids that had a label in a model's fit, and have no verdict among these labels."""
    kept = getattr(like, "saved_split_", None)
    if not isinstance(kept, SavedSplit) or kept.numbered or table.numbered or (table.timed and table.verdicts):
        return pa.array([], pa.large_string())
    known = keys_of(kept.labelled_ids)
    lost = known.filter(pc.invert(pc.is_in(known, keys_of(table.ids.filter(table.has_verdict)))))
    left = table.has_verdict & pc.is_in(keys_of(table.ids), known).to_numpy(zero_copy_only=False)
    profile = cast(Any, like).decider_.profile
    return lost if labels_lost(len(known), profile and profile.costly_share, table.labels[left]) else lost[:0]


def _options(prepared: Prepared, options: Mapping[str, Any], like: Fitted | None) -> tuple[Schema, ReadOptions]:
    saved = prepared.schema
    if options.get("tables") is not None or (like is not None and like.schema_.related):
        raise InputError("A prepared graph cannot have related tables. Give the files themselves.")
    if like is not None:
        for name in ("horizon", "positives_only"):
            if getattr(like.schema_, name):
                raise InputError(f"A model with {flag(name)} cannot score a prepared graph. Give the files themselves.")
        inherited = {name: getattr(like.schema_, name) for name in _INHERITED}
        saved = saved.updated(**inherited, label=saved.label or like.schema_.label)
        if saved.label_time is None:
            saved = saved.updated(label_time=like.schema_.label_time, label_time_order=like.schema_.label_time_order)
    schema, read_options = divide(options, saved, graph=True)
    for name in options.keys() - {*_OF_LABELS, *_OF_FILES, *_OF_THE_QUEUE, "drop"}:
        if getattr(schema, name, options[name]) == getattr(saved, name, None):
            continue
        if name in ("horizon", "positives_only"):
            raise InputError(f"A prepared graph cannot have {flag(name)}. Fit from the files themselves.")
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
        elif column is not None and (name == SPLITS or reader.like is None):
            raise InputError(
                f'{prepared.folder} was prepared without {name}. Give column "{column}" in a file, with --{name}.'
            )
    return replace(read_options, labels=raw_tables[LABELS], splits=raw_tables[SPLITS])


def _ids(raw: RawTable, schema: Schema) -> pa.Array:
    names = id_column(raw, raw.require(schema.id or "id", "")).combine_chunks().cast(pa.large_string())
    return keys_of(pc.utf8_trim_whitespace(names))


def _labelled(prepared: Prepared, found: pa.Table, reader: NodeReader) -> Table:
    """Give the rows that were found their labels, subsets and times, with the messages of a graph in memory."""
    schema, time = reader.schema, prepared.time
    reader.schema = replace(schema, link=(), drop=(), category=(), only=(), keep=())
    if reader.read_options.labels is None:
        reader.schema = replace(reader.schema, label=None, label_time=None)
    reader.checks_ids = False
    clock = Clock.of(time is not None and time.dated, schema.time_order, schema.clock_zone)
    if time is not None and time.as_of is not None:
        reader.read_options = replace(reader.read_options, as_of=clock.spelt(time.as_of))
        if prepared.timed:  # the later rows are gone, but a file of labels may still name them
            reader.schema = replace(reader.schema, unknown_ids="skip")
    fields = reader.fields(RawTable(str(prepared.folder), {schema.id or "id": found["id"]}, range(1, len(found) + 1)))
    if time is not None:
        times = np.array([time.first, time.last]) if time.on_edges else found[TIME].to_numpy()
        reader.timed = Timed(times, clock, time.on_edges)
    table = Table(**fields, **reader.timing(fields["labels"]), warnings=tuple(reader.warnings))
    if time is not None and table.timeline is not None:
        table = replace(table, timeline=replace(table.timeline, now=table.timeline.clock.after(time.last)))
    table = table.at_its_moment(reader.read_options)
    schema = schema.updated(label_time_order=table.schema.label_time_order)
    unheld = digest([pa.array([checksum for name, checksum in prepared.checksums.items() if name[0].isdigit()])])
    return replace(table, schema=schema, numbered=prepared.numbered, unheld=unheld)


def _labelled_sample(classes: list[Array]) -> list[Array]:
    """Return each class's rows, or if they are too many a sample in which the rarer gets up to half the places."""
    rng, rarer = np.random.default_rng(0), min(min(map(len, classes)), MOST_LABELLED // 2)
    return [rng.permutation(rows)[: MOST_LABELLED - rarer] for rows in classes]
