"""The rows of a table or the nodes of a graph: ids, features, labels and split, from up to three files."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import listed, shown
from dist_cs.read.clock import blank_from, ignored_dates, unused_dates
from dist_cs.read.columns import blank, is_text, unescaped
from dist_cs.read.features import FeatureTypes, type_features
from dist_cs.read.formats import read_raw
from dist_cs.read.ids import ROW_NUMBER, locate, positions, read_ids, skip_unknown
from dist_cs.read.indexes import is_pandas, is_series, order_warnings, series_ids
from dist_cs.read.labels import check_costly, confirmed_only, list_of_cases, read_labels, read_subsets
from dist_cs.read.links import Link, link_names, read_links
from dist_cs.read.names import fold, match
from dist_cs.read.options import Classes, ReadOptions, Schema, Source, divide
from dist_cs.read.outlier_times import Outline, check_times
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.read.review import ReviewReader, review_columns
from dist_cs.read.rounded import check_unrounded
from dist_cs.read.several import joined_raw_tables, sources_of
from dist_cs.read.subsets import NONE
from dist_cs.read.time_columns import read_label_times, read_times
from dist_cs.read.timing import DatedLabels, Timed, timeline_of, unix_warnings

TOTALS = ("total", "totals", "sum", "grand total")
_NAME_THE_IDS = "Name the column of ids with --id."
ADD_THE_IDS = "Delete those rows, or add the ids there. --unknown-ids skip leaves them out."


class Fitted(Protocol):
    """A model, as far as reading files for it is concerned."""

    schema_: Schema
    classes_: Any

    @property
    def encoder_(self) -> FeatureTypes: ...


@dataclass
class NodeReader:
    schema: Schema
    read_options: ReadOptions
    like: Fitted | None
    warnings: list[str] = field(default_factory=list)
    in_parts: bool = False  # whether the raw table is one of several, whose times are checked together
    checks_ids: bool = True  # false if the ids were taken from files that check their own
    checks_parents: bool = True  # false if the related tables only add to those that are held already

    # These are filled as the files are read.
    timed: Timed | None = None
    dated: DatedLabels | None = None
    links: tuple[Link, ...] = ()
    saved_encoding: bool = False  # whether the encoding is left to the model
    frame_index: Any = None  # if the nodes are a pandas data frame
    has_labels: bool = True  # whether any file has a column of labels
    numbered: bool = False  # whether their ids are only row numbers
    source: Source = None  # of the nodes
    without_ids: RawTable | None = None  # the nodes, if they have no ids by which a file of labels could name them

    @classmethod
    def of(cls, like: Fitted | None, options: Mapping[str, Any], *, graph: bool) -> NodeReader:
        if like is not None and not hasattr(like, "encoder_"):
            raise InputError("like= takes a fitted or loaded model. Fit it first.")
        schema, read_options = divide(options, Schema() if like is None else like.schema_, graph=graph)
        if read_options.labels is not None and schema.label is None:
            name = getattr(read_options.labels, "name", None) if is_series(read_options.labels) else None
            schema = schema.updated(label=name if isinstance(name, str) and name != (schema.id or "id") else "label")
        reader = cls(schema, read_options, like)
        reader.saved_encoding = like is not None and options.get("encoding") is None
        if like is not None:
            reader.check_against(like, options)
        return reader

    def check_against(self, like: Fitted, options: Mapping[str, Any]) -> None:
        """Refuse options under which the labels would mean something else than they did to a model."""
        if self.schema.positives_only != like.schema_.positives_only:
            raise InputError("The model was fitted without --positives-only. Leave it out, or fit again with it.")
        if like.schema_.unlabelled not in (None, self.schema.unlabelled):
            raise InputError(
                f"The model was fitted with unlabelled rows as {like.schema_.unlabelled}, and its inputs depend on "
                "that. Leave out --unlabelled, or fit again with it."
            )
        if options.get("positive") is not None and (classes := self.model_classes()):
            check_costly(options["positive"], classes)

    def open(self, source: Source, role: str) -> RawTable:
        features = self.like.encoder_.sources if self.like is not None else []
        texts = [name for name in features if self.like is not None and self.like.encoder_.is_text[name]]
        roles = self.schema.label, self.schema.label_time, *self.schema.time_columns, self.read_options.split
        named = [*roles, *link_names(self.schema.link), *self.schema.drop, *review_columns(self.schema)]
        as_written = (self.schema.id or "id", *named, *self.schema.category, *self.schema.formatted_columns, *texts)
        verbatim = [name for name in as_written if name is not None]
        raw = self._open(source, role, [*named, *features], verbatim=list(map(str, verbatim)))
        _refuse_totals(raw)
        if len(raw):
            self.check_formats(raw)
        self.source = source
        self.frame_index = getattr(source, "index", None) if is_pandas(source) else None
        return raw

    def check_formats(self, nodes: RawTable) -> None:
        """Refuse a date format for a column that nothing reads. A later file may lack some of the fit's."""
        schema = self.schema
        elsewhere = [*schema.time_columns, schema.label_time or "", *schema.edge_features]
        saved = [] if self.like is None else self.like.schema_.formatted_columns
        for name in schema.formatted_columns:
            if fold(name) not in map(fold, [*elsewhere, *saved]):
                nodes.require(name, "Check --date-format. It may name a feature, --time or --label-time.")

    def fields(self, raw: RawTable, needs_ids: bool = False) -> dict[str, Any]:
        """Return the arguments of a Table. This empties `raw`, so that text and numbers are not both held in full."""
        name = raw.find("id")
        by_id = self.read_options.labels is not None and not is_series(self.read_options.labels)
        if self.schema.id is not None or needs_ids or (by_id and self.schema.label is None):
            name = raw.require(self.schema.id or "id", _NAME_THE_IDS)
        self.without_ids = raw if by_id and name is None else None
        self._read_times(raw)
        if name is not None and self.checks_ids:
            check_unrounded(raw, name, self.schema, self.early_rows())
        ids = pa.array(np.arange(len(raw))) if name is None else read_ids(raw, name)
        self.numbered = name is None
        labels, classes, label = self._labels(raw, ids)
        self.without_ids = None  # a file of splits may name rows by their number, as scores.parquet does
        split, subset = self._split(raw, ids)
        if name is not None and name in (label, subset):
            raise InputError(f'{raw.name}: column "{name}" cannot be both the id and the label or the split.')
        saved = None if self.like is None else self.like.schema_
        review = ReviewReader(raw, ids, self.schema, saved, self.warnings).read(
            self.read_options, numbered=name is None
        )
        others = self._links_and_times(raw, {label, subset})
        rest = self._features(raw, {name, label, subset, *others}) | {"numbered": name is None}
        raw.columns.clear()
        pa.default_memory_pool().release_unused()
        return {"ids": ids, "labels": labels, "classes": classes, "split": split, "review": review, **rest}

    def timing(self, labels: NDArray[np.int8]) -> dict[str, Any]:
        """Return the arguments of a Table that are settled only once every file has been read."""
        if self.schema.time is not None and self.timed is None:
            raise InputError(f'No file has a column "{self.schema.time}". Name the column of times with --time.')
        schema = self.schema
        if self.like is None:
            found = self.timed.clock.found if self.timed else {}
            schema = schema.updated(**found, label_time_order=self.dated and self.dated.clock.order)
        named = replace(schema, time=schema.time_name or None)
        timeline = timeline_of(named, self.read_options, self.timed, self.dated, labels if self.has_labels else None)
        self.warnings += unix_warnings(named, self.timed, self.dated)
        return {"schema": schema, "timeline": timeline, "no_test": bool(self.read_options.no_test)}

    def early_rows(self) -> NDArray[np.bool_] | None:
        """Return which rows are from before --as-of, or None if it leaves out none."""
        if self.timed is None or self.read_options.as_of is None:
            return None
        return self.timed.times < self.timed.clock.moment(self.read_options.as_of, "--as-of", self.schema)

    def _read_times(self, raw: RawTable) -> None:
        schema, read_options = self.schema, self.read_options
        if schema.time is None or raw.find(schema.time) is None:
            return
        times, clock = read_times(raw, schema, read_options.as_of)
        self.timed = Timed(times, clock, on_edges=False)
        if not self.in_parts:
            outline = Outline.of(times, clock.given(read_options.as_of, "--as-of", schema))
            check_times([(outline, raw.at)], schema, clock, clock.given(read_options.from_, "--from", schema))

    def _links_and_times(self, raw: RawTable, taken: set[str | None]) -> set[str | None]:
        """Read the columns that connect the rows, and return their names with those of the times."""
        self.links = read_links(raw, self.schema.link)
        names = [link.name for link in self.links]
        for name in names:
            check_unrounded(raw, name, self.schema, self.early_rows())
        times = [] if self.timed is None else list(map(raw.find, self.schema.time_columns))
        for name in [*names, *filter(None, times)]:
            if name in taken or (name in times and name in names):
                raise InputError(f'{raw.name}: column "{name}" is named by two flags. Give it one part to play.')
        return {*names, *times, None if self.schema.label_time is None else raw.find(self.schema.label_time)}

    def open_beside(
        self, source: Source, role: str, column: str | None, ids: pa.Array | None = None
    ) -> tuple[RawTable, str]:
        """Return a file of labels or splits, and its id column. Two columns with no header are the id and a value."""
        own = self.schema.id or "id"
        if len(sources := sources_of(source, may_be_ids=self.schema.positives_only)) > 1:
            opened = [self.open_beside(one, role, column, ids) for one in sources]
            return joined_raw_tables(opened, own, [column, self.schema.label_time]), own
        (source,) = sources
        if is_series(source):
            named = series_ids(source, own, self.frame_index, ids, numbered=self.numbered)
            source = {own: named, column or "split": source}
        elif self.schema.positives_only and isinstance(source, list | set | np.ndarray):
            source = {own: list(source)}
        raw = self._open(source, role, [column, self.schema.label_time], ids=ids)
        if not raw.header and len(raw.columns) == 1:
            raw.columns = dict(zip([own], raw.columns.values(), strict=True))
        if not raw.header and len(raw.columns) == 2 and not (column and raw.find(column)):
            raw.columns = dict(zip((own, column or "split"), raw.columns.values(), strict=True))
        if self.without_ids is not None:
            self._number_rows(raw, source, self.without_ids)
        _unescape(raw, own, column, ids)
        remedy = "Its column of ids needs the same name as that of the nodes, which --id sets."
        name = raw.require(own, remedy)
        check_unrounded(raw, name, self.schema)
        return raw, name

    def _number_rows(self, labels: RawTable, source: Source, nodes: RawTable) -> None:
        """Give ids to the labels of rows that have none. Only the rows' own file and the report's marks can get any."""
        if self._is_own(source):
            labels.columns["id"] = pa.chunked_array([np.arange(len(labels))])
        elif ROW_NUMBER in labels.columns:
            labels.columns["id"] = labels.columns.pop(ROW_NUMBER)
            self.warnings.append(
                f"{nodes.name} has no ids, so {labels.name} goes by row number, which holds only while the rows keep "
                "their places. Name a column of ids with --id."
            )
        else:
            nodes.require("id", _NAME_THE_IDS)

    def _is_own(self, source: Source) -> bool:
        """Say whether this is the source of the nodes, named again."""
        paths = all(isinstance(one, str | os.PathLike) for one in (source, self.source))
        return source is self.source or (paths and str(source) == str(self.source))

    def _open(self, source: Source, role: str, names: Sequence[str | None], **known: Any) -> RawTable:
        if isinstance(source, RawTable):
            return source
        wanted = [str(name) for name in (self.schema.id or "id", *names) if name is not None]
        known["saved_encoding"] = self.saved_encoding
        # Under a kept comma, 2.500 must reach type inference as text. A kept point needs no such care.
        decimal = self.schema.decimal or ("," if self.schema.feature_decimal == "," else None)
        raw = read_raw(source, role, Expected(wanted, encoding=self.schema.encoding, decimal=decimal, **known))
        if isinstance(source, Mapping):
            self.warnings += order_warnings({f"column {shown(name)}": values for name, values in source.items()})
        self.warnings += raw.warnings
        return raw

    def _labels(self, nodes: RawTable, ids: pa.Array) -> tuple[NDArray[np.int8], Classes | None, str | None]:
        label, classes = self.schema.label, self.model_classes()
        own = None if label is None else nodes.find(label)
        # A later file may lack the fit's label column, but not one that was named for it.
        optional = self.like is not None and match(self.like.schema_.label or "", [label or ""]) is not None
        if label is None or (optional and own is None and self.read_options.labels is None):
            self.has_labels = False
            return np.full(len(ids), -1, np.int8), classes, None
        remedy = "Name the column of labels with --label"
        if self.read_options.labels is None:
            own = nodes.require(label, f"{remedy}, or give a file that has it with --labels.")
            self._spare_dates(nodes)
            codes, classes = self._coded(nodes, own, classes, len(ids))
            self._date_labels(nodes, np.arange(len(ids)), codes)
            return codes, classes, own
        sources = sources_of(self.read_options.labels, may_be_ids=self.schema.positives_only)
        if own is not None and self.like is None and not any(map(self._is_own, sources)):
            self.warnings.append(f'{nodes.name}: column "{own}" was ignored, since the labels come from --labels.')
        raw, name = self.open_beside(self.read_options.labels, "the label table", label, ids)
        self._skip_unknown(raw, name, ids, nodes.name)
        self._spare_dates(raw)
        dated = {raw.find(self.schema.label_time)} if self.schema.label_time else set()
        others = [column for column in raw.columns if column not in {name, *dated}]
        if self.schema.positives_only and others and raw.find(label) is None:
            self.warnings.append(list_of_cases(raw, label, others))
            others = []
        if (dated or self.schema.positives_only) and not others:
            costly = classes[1] if classes else self.schema.positive or 1  # a list of cases needs no column to say so
            raw.columns[label] = pa.chunked_array([pa.repeat(costly, len(raw))])
        column = raw.require(label, f"{remedy}, or for a list of confirmed cases give --positives-only.")
        codes, classes = self._coded(raw, column, classes, len(ids))
        (rows,) = locate(raw, [name], ids, nodes.name, ADD_THE_IDS)
        if self.schema.label_time is None:
            if self.schema.time is not None:
                self.warnings += ignored_dates(raw, {name, column}, "--label-time")
            elif dates := unused_dates(raw, {name, column}):
                self.warnings.append(
                    f'{raw.name}: the times in column "{dates}" were ignored. With --label-time "{dates}", an id may '
                    "have several labels, of which the latest wins."
                )
            return spread(raw, rows, codes, -1, ids, "label"), classes, own
        self._date_labels(raw, rows, codes)
        return np.full(len(ids), -1, np.int8), classes, own  # the timeline says which label holds

    def _skip_unknown(self, raw: RawTable, name: str, ids: pa.Array, home: str) -> None:
        if self.schema.unknown_ids == "skip":
            self.warnings += skip_unknown(raw, [name], ids, home)[1]

    def _spare_dates(self, raw: RawTable) -> None:
        """Do without the fit's --label-time if these labels lack it, and it only said which of several is latest."""
        name = self.schema.label_time
        inherited = self.like is not None and name == self.like.schema_.label_time
        if name is not None and inherited and self.schema.time is None and raw.find(name) is None:
            self.schema = replace(self.schema, label_time=None)

    def _date_labels(self, raw: RawTable, rows: NDArray[np.integer], codes: NDArray[np.int8]) -> None:
        if self.schema.label_time is not None:
            name = raw.require(self.schema.label_time, "The labels' times belong in the file of the labels.")
            times, clock = read_label_times(raw, name, self.schema)
            self.dated = DatedLabels(raw, rows, codes, times, clock)

    def _coded(self, raw: RawTable, name: str, classes: Classes | None, rows: int) -> tuple[NDArray[np.int8], Classes]:
        labels = read_labels(raw, name, self.schema, classes)
        if self.schema.positives_only:
            labels = confirmed_only(labels, f'{raw.name}: column "{name}"', rows)
        self.warnings += labels.warnings
        return labels.codes, labels.classes

    def model_classes(self) -> Classes | None:
        if self.like is None:
            return None
        other, costly = (value.item() if isinstance(value, np.generic) else value for value in self.like.classes_)
        return (other, costly) if getattr(self.like, "costly_class_", costly) == costly else (costly, other)

    def _split(self, nodes: RawTable, ids: pa.Array) -> tuple[NDArray[np.int8] | None, str | None]:
        remedy = "Name the column that says train, valid or test with --split"
        if self.read_options.splits is None:
            if self.read_options.split is None:
                return None, None
            own = nodes.require(self.read_options.split, f"{remedy}, and its file with --splits.")
            return read_subsets(nodes, own), own
        raw, name = self.open_beside(self.read_options.splits, "the split table", self.read_options.split, ids)
        self._skip_unknown(raw, name, ids, nodes.name)
        others = [other for other in raw.columns if other != name]
        column = raw.require(self.read_options.split or (others[0] if len(others) == 1 else "split"), f"{remedy}.")
        codes = read_subsets(raw, column)
        (rows,) = locate(raw, [name], ids, nodes.name, ADD_THE_IDS)
        return spread(raw, rows, codes, NONE, ids, "split"), nodes.find(column)

    def _features(self, raw: RawTable, taken: set[str | None]) -> dict[str, Any]:
        dropped = self._named(raw, self.schema.drop, "--drop")
        categories = self._named(raw, self.schema.category, "--category")
        unnamed = [name for name in raw.unnamed if name not in {*taken, *dropped}]
        if unnamed:
            self.warnings.append(f"{raw.name}: {listed(unnamed)} has no name in the header, and was left out.")
        left_out = {*taken, *dropped, *unnamed}
        names = [name for name in raw.columns if name not in left_out]
        if self.timed is not None:
            blank_from(self.read_options.as_of, raw, names, self.timed.times, self.timed.clock, self.schema)
        feature_types = None if self.like is None else self.like.encoder_
        typed = type_features(raw, names, self.schema, feature_types, categories)
        if typed.date_faults:
            raise InputError(typed.date_faults[0])
        if feature_types is not None:
            feature_types.check(typed.features, raw.name)
        self.schema = typed.schema
        self.warnings += typed.warnings
        return {"features": typed.features, "dates": typed.dates, "dropped": (*dropped, *unnamed)}

    def _named(self, raw: RawTable, names: Sequence[str], flag: str) -> list[str]:
        if self.like is None:
            return [raw.require(name, f"Check {flag}.") for name in names]
        return [found for name in names if (found := raw.find(name)) is not None]


def _unescape(raw: RawTable, id: str, label: str | None, ids: pa.Array | None) -> None:
    """Read the names, ids and labels of a file that was saved from the report. An id that exists as written stays."""
    names = unescaped(pa.chunked_array([list(raw.columns)], pa.string())).to_pylist()
    if len(set(names)) == len(names):
        raw.columns = dict(zip(names, raw.columns.values(), strict=True))
    for name in filter(None, map(raw.find, (id, label or id))):
        column = raw.columns[name]
        if is_text(column) and pc.any(pc.starts_with(column, "'")).as_py():
            exists = False if ids is None else positions(column, ids) >= 0
            raw.columns[name] = pc.if_else(exists, column, unescaped(column))


def spread(
    raw: RawTable, rows: NDArray[np.int32], codes: NDArray[np.int8], none: int, ids: pa.Array, what: str
) -> NDArray[np.int8]:
    """Put the codes of a second file at their `rows` among the nodes. An id may be repeated if its codes agree."""
    given = np.flatnonzero(codes != none)
    by_node = np.full(len(ids), none, np.int8)
    by_node[rows[given]] = codes[given]
    clashes = given[by_node[rows[given]] != codes[given]]
    if len(clashes):
        remedy = ", or name their dates with --label-time, so that the latest wins" if what == "label" else ""
        other = given[rows[given] == rows[clashes[0]]][-1]
        raise InputError(
            f"{raw.at(clashes[0])}: the id {shown(ids[rows[other]].as_py())} has another {what} in "
            f"{raw.beside(other)}. Keep one of the two{remedy}."
        )
    return by_node


def _refuse_totals(raw: RawTable) -> None:
    for column in raw.columns.values():
        if is_text(column) and fold(last := column[-1].as_py() or "").rstrip(":") in TOTALS:
            if pc.sum(pc.equal(column, last)).as_py() == 1:
                raise InputError(
                    f"{raw.at(-1)}: the last row is marked {shown(last)}, as a row of totals is. Delete it, or if "
                    "it is data, move it up."
                )
        elif not blank(column[-1:])[0].as_py():
            return
