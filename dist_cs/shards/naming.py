"""Give the rows of a prepared graph their labels and parts, and choose those that the driver holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.digests import digest
from dist_cs.data.encoding import FeatureEncoder
from dist_cs.data.kept_split import KeptSplit
from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.read.clock import Clock
from dist_cs.read.ids import id_column
from dist_cs.read.nodes import Fitted, NodeReader
from dist_cs.read.options import NO_ZONE, Layout, Occasion, divide, flag
from dist_cs.read.parts import TEST, TRAIN
from dist_cs.read.review import ReviewReader
from dist_cs.read.sheet import Sheet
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
_OF_THE_QUEUE = ("only", "keep", "exclude", "since", "from_")
_INHERITED = ("positive", "negative", "label_delay", "drop", "only", "keep", "unlabelled", "trust", "other_roles")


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
    layout, occasion = _options(prepared, options, like)
    reader = NodeReader(layout, occasion, None if like is None else _Classes.of(like, layout))
    occasion = reader.occasion = _with_sheets(prepared, reader)
    marked = [_ids(sheet, layout) for sheet in (occasion.labels, occasion.splits) if sheet is not None]
    lists = ReviewReader(Sheet("", {}, range(0)), pa.array([], pa.string()), layout, layout, [])
    excluded, earlier = (keys_of(ids) for ids in lists.named_ids(occasion))
    # Even without their labels, a model scores the rows that trained it with the trees that did not see them.
    trained, tested = (_fitted_ids(like, part) for part in (TRAIN, TEST))
    columns = max(prepared.of_block("features", 0).num_columns, 1)
    stride = math.ceil(prepared.rows / min(SAMPLE, _SAMPLE_CELLS // columns))
    found = scanner.find([*marked, excluded, earlier, trained, tested], stride)
    table = _labelled(prepared, found, reader)

    # A row that no file names can have a label only because its delay passed. It then stands for the rows not sampled.
    keys, sampled, labels = keys_of(table.ids), found["sampled"].to_numpy(), table.labels
    is_marked = pc.is_in(keys, pa.chunked_array(marked, pa.large_string())).to_numpy(zero_copy_only=False)
    weights = np.where(is_marked, 1, stride * sampled)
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
    exclude = pa.table({"id": excluded}) if occasion.exclude is not None or len(forgotten) else None
    maker, positions = RowMaker(prepared, table.layout, occasion.split, exclude, line), found["position"].to_numpy()
    return Named(table, positions, np.sort(positions[core]), (float(other), float(costly)), maker, occasion.since)


@dataclass
class _Classes:
    """A model, as far as labels alone are read for it."""

    layout_: Layout
    classes_: Any
    costly_class_: Any
    encoder_: FeatureEncoder

    @classmethod
    def of(cls, like: Fitted, layout: Layout) -> "_Classes":
        return cls(layout, like.classes_, getattr(like, "costly_class_", like.classes_[1]), FeatureEncoder([]))


def _fitted_ids(like: Fitted | None, part: int) -> pa.Array:
    kept = getattr(like, "kept_split_", None)
    if not isinstance(kept, KeptSplit):
        return pa.array([], pa.large_string())
    return keys_of(kept.ids.filter(kept.parts == part)[:MOST_LABELLED])


def _forgotten(like: Fitted | None, table: Table) -> pa.Array:
    """Return the ids that had a label in a model's fit, and have no verdict among these labels."""
    kept = getattr(like, "kept_split_", None)
    if not isinstance(kept, KeptSplit) or kept.numbered or table.numbered or table.verdicts is not None:
        return pa.array([], pa.large_string())
    known = keys_of(kept.labelled_ids)
    lost = known.filter(pc.invert(pc.is_in(known, keys_of(table.ids.filter(table.has_verdict)))))
    return lost if 2 * len(lost) > len(known) else lost[:0]


def _options(prepared: Prepared, options: Mapping[str, Any], like: Fitted | None) -> tuple[Layout, Occasion]:
    saved = prepared.layout
    if like is not None:
        for name in ("horizon", "positives_only"):
            if getattr(like.layout_, name):
                raise InputError(f"A model with {flag(name)} cannot score a prepared graph. Give the files themselves.")
        inherited = {name: getattr(like.layout_, name) for name in _INHERITED}
        saved = saved.updated(**inherited, label=saved.label or like.layout_.label)
        if saved.label_time is None:
            saved = saved.updated(label_time=like.layout_.label_time, label_time_order=like.layout_.label_time_order)
    layout, occasion = divide(options, saved, graph=True)
    for name in options.keys() - {*_OF_LABELS, *_OF_FILES, *_OF_THE_QUEUE, "drop"}:
        if getattr(layout, name, options[name]) == getattr(saved, name, None):
            continue
        if name in ("horizon", "positives_only"):
            raise InputError(f"A prepared graph cannot have {flag(name)}. Fit from the files themselves.")
        raise InputError(f"{prepared.folder} is prepared already. Give {flag(name)} to `dist-cs prepare`.")
    if layout.label is None and occasion.labels is not None:
        layout = layout.updated(label="label")
    return _with_zone(prepared, layout, None if like is None else like.layout_), occasion


def _with_zone(prepared: Prepared, layout: Layout, fitted: Layout | None) -> Layout:
    """Settle the zone in which the folder's times are shown: a model's, or else that of --time-zone."""
    own = layout.clock_zone
    if fitted is None:
        return layout if own in (None, NO_ZONE) else layout.updated(clock_zone=layout.time_zone)
    formats = Layout().updated(date_format=fitted.date_format).updated(date_format=layout.date_format).date_format
    layout = layout.updated(date_format=formats, time_zone=layout.time_zone or fitted.time_zone)
    if own is None or fitted.clock_zone is None:
        return layout
    if own == NO_ZONE != fitted.clock_zone:
        raise InputError(
            f"The times in {prepared.folder} have no time zone, but the model's had one. Prepare it again, with "
            "--time-zone to name theirs."
        )
    if fitted.clock_zone == NO_ZONE != own:
        if prepared.layout.time_zone is None:
            raise InputError(
                f"The times in {prepared.folder} have a time zone, but the model was fitted on times with none. "
                "Prepare it again, with --time-zone to name that of the fit's."
            )
        return layout
    return layout.updated(clock_zone=fitted.clock_zone)


def _with_sheets(prepared: Prepared, reader: NodeReader) -> Occasion:
    """Read the labels and the split: the files that were given now, or else those that the folder keeps."""
    occasion, layout = reader.occasion, reader.layout
    if occasion.splits is None and occasion.split is None:
        occasion = replace(occasion, split=prepared.split)
    sheets: dict[str, Sheet | None] = {}
    for name, role, column in ((LABELS, "the label table", layout.label), (SPLITS, "the split table", occasion.split)):
        sheets[name] = None
        if (source := getattr(occasion, name)) is not None:
            sheets[name], _ = reader.open_beside(source, role, column)
        elif prepared.has(name):
            table = prepared.read(name)
            columns = dict(zip(table.column_names, table.columns, strict=True))
            sheets[name] = Sheet(f"the {name} of {prepared.folder}", columns, range(1, len(table) + 1))
        elif column is not None and (name == SPLITS or reader.like is None):
            raise InputError(
                f'{prepared.folder} was prepared without {name}. Give column "{column}" in a file, with --{name}.'
            )
    return replace(occasion, labels=sheets[LABELS], splits=sheets[SPLITS])


def _ids(sheet: Sheet, layout: Layout) -> pa.Array:
    names = id_column(sheet, sheet.require(layout.id or "id", "")).combine_chunks().cast(pa.large_string())
    return keys_of(pc.utf8_trim_whitespace(names))


def _labelled(prepared: Prepared, found: pa.Table, reader: NodeReader) -> Table:
    """Give the rows that were found their labels, parts and times, with the messages of a graph in memory."""
    layout, time = reader.layout, prepared.time
    reader.layout = replace(layout, link=(), drop=(), category=(), only=(), keep=())
    if reader.occasion.labels is None:
        reader.layout = replace(reader.layout, label=None, label_time=None)
    reader.checks_ids = False
    clock = Clock.of(time is not None and time.dated, layout.time_order, layout.clock_zone)
    if time is not None and time.as_of is not None:
        reader.occasion = replace(reader.occasion, as_of=clock.spelt(time.as_of))
        if prepared.timed:  # the later rows are gone, but a file of labels may still name them
            reader.layout = replace(reader.layout, unknown_ids="skip")
    fields = reader.fields(Sheet(str(prepared.folder), {layout.id or "id": found["id"]}, range(1, len(found) + 1)))
    if time is not None:
        times = np.array([time.first, time.last]) if time.on_edges else found[TIME].to_numpy()
        reader.timed = Timed(times, clock, time.on_edges)
    table = Table(**fields, **reader.timing(fields["labels"]), warnings=tuple(reader.warnings))
    if time is not None and table.timeline is not None:
        table = replace(table, timeline=replace(table.timeline, now=table.timeline.clock.after(time.last)))
    table = table.at_its_moment(reader.occasion)
    layout = layout.updated(label_time_order=table.layout.label_time_order)
    unheld = digest([pa.array([checksum for name, checksum in prepared.checksums.items() if name[0].isdigit()])])
    return replace(table, layout=layout, numbered=prepared.numbered, unheld=unheld)


def _labelled_sample(classes: list[Array]) -> list[Array]:
    """Return each class's rows, or if they are too many a sample in which the rarer gets up to half the places."""
    rng, rarer = np.random.default_rng(0), min(min(map(len, classes)), MOST_LABELLED // 2)
    return [rng.permutation(rows)[: MOST_LABELLED - rarer] for rows in classes]
