"""The rows of a table or the nodes of a graph: ids, features, labels and split, from up to three files."""

from __future__ import annotations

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
from dist_cs.read.columns import blank, is_text
from dist_cs.read.features import Schema, type_features
from dist_cs.read.formats import read_sheet
from dist_cs.read.ids import locate, read_ids, skip_unknown
from dist_cs.read.indexes import is_pandas, is_series, order_warnings, series_ids
from dist_cs.read.labels import check_costly, confirmed_only, list_of_cases, read_labels, read_parts
from dist_cs.read.links import Link, link_names, read_links
from dist_cs.read.names import fold, match
from dist_cs.read.options import Classes, Layout, Occasion, Source, divide
from dist_cs.read.parts import NONE
from dist_cs.read.review import ReviewReader, review_columns
from dist_cs.read.rounded import check_unrounded
from dist_cs.read.several import joined_sheets, sources_of
from dist_cs.read.sheet import Expected, Sheet
from dist_cs.read.stray_times import Outline, check_times
from dist_cs.read.time_columns import read_label_times, read_times
from dist_cs.read.timing import DatedLabels, Timed, timeline_of, unix_warnings

TOTALS = ("total", "totals", "sum", "grand total")
_UNKNOWN = "Delete those rows, or add the ids there. --unknown-ids skip leaves them out."


class Fitted(Protocol):
    """A model, as far as reading files for it is concerned."""

    layout_: Layout
    classes_: Any

    @property
    def encoder_(self) -> Schema: ...


@dataclass
class NodeReader:
    layout: Layout
    occasion: Occasion
    like: Fitted | None
    warnings: list[str] = field(default_factory=list)
    in_parts: bool = False  # whether the sheet is one of several, whose times are checked together
    checks_ids: bool = True  # false if the ids were taken from files that check their own

    # These are filled as the files are read.
    timed: Timed | None = None
    dated: DatedLabels | None = None
    links: tuple[Link, ...] = ()
    saved_encoding: bool = False  # whether the encoding is left to the model
    frame_index: Any = None  # if the nodes are a pandas data frame
    has_labels: bool = True  # whether any file has a column of labels
    numbered: bool = False  # whether their ids are only row numbers

    @classmethod
    def of(cls, like: Fitted | None, options: Mapping[str, Any], *, graph: bool) -> NodeReader:
        if like is not None and not hasattr(like, "encoder_"):
            raise InputError("like= takes a fitted or loaded model. Fit it first.")
        layout, occasion = divide(options, Layout() if like is None else like.layout_, graph=graph)
        if occasion.labels is not None and layout.label is None:
            name = getattr(occasion.labels, "name", None) if is_series(occasion.labels) else None
            layout = layout.updated(label=name if isinstance(name, str) and name != (layout.id or "id") else "label")
        if like is not None and layout.positives_only != like.layout_.positives_only:
            raise InputError("The model was fitted without --positives-only. Leave it out, or fit again with it.")
        if like is not None and like.layout_.unlabelled not in (None, layout.unlabelled):
            raise InputError(
                f"The model was fitted with unlabelled rows as {like.layout_.unlabelled}, and its inputs depend on "
                "that. Leave out --unlabelled, or fit again with it."
            )
        reader = cls(layout, occasion, like)
        reader.saved_encoding = like is not None and options.get("encoding") is None
        if options.get("positive") is not None and (classes := reader._model_classes()):
            check_costly(options["positive"], classes)
        return reader

    def open(self, source: Source, role: str) -> Sheet:
        features = self.like.encoder_.sources if self.like is not None else []
        texts = [name for name in features if self.like is not None and self.like.encoder_.is_text[name]]
        roles = self.layout.label, self.layout.label_time, *self.layout.time_columns, self.occasion.split
        named = [*roles, *link_names(self.layout.link), *self.layout.drop, *review_columns(self.layout)]
        as_written = (self.layout.id or "id", *named, *self.layout.category, *self.layout.formatted_columns, *texts)
        verbatim = [name for name in as_written if name is not None]
        sheet = self._open(source, role, [*named, *features], verbatim=list(map(str, verbatim)))
        _refuse_totals(sheet)
        if len(sheet):
            self.check_formats(sheet)
        self.frame_index = getattr(source, "index", None) if is_pandas(source) else None
        return sheet

    def check_formats(self, nodes: Sheet) -> None:
        """Refuse a date format for a column that nothing reads. A later file may lack some of the fit's."""
        layout = self.layout
        elsewhere = [*layout.time_columns, layout.label_time or "", *layout.edge_features]
        saved = [] if self.like is None else self.like.layout_.formatted_columns
        for name in layout.formatted_columns:
            if fold(name) not in map(fold, [*elsewhere, *saved]):
                nodes.require(name, "Check --date-format. It may name a feature, --time or --label-time.")

    def fields(self, sheet: Sheet, needs_ids: bool = False) -> dict[str, Any]:
        """Return the arguments of a Table. The sheet is emptied, so that text and numbers are not both held in full."""
        name = sheet.find("id")
        by_id = self.occasion.labels is not None and not is_series(self.occasion.labels)
        if self.layout.id is not None or needs_ids or by_id:
            name = sheet.require(self.layout.id or "id", "Name the column of ids with --id.")
        self._read_times(sheet)
        if name is not None and self.checks_ids:
            check_unrounded(sheet, name, self.layout, self.early_rows())
        ids = pa.array(np.arange(len(sheet))) if name is None else read_ids(sheet, name)
        self.numbered = name is None
        labels, classes, label = self._labels(sheet, ids)
        split, part = self._split(sheet, ids)
        if name is not None and name in (label, part):
            raise InputError(f'{sheet.name}: column "{name}" cannot be both the id and the label or the split.')
        saved = None if self.like is None else self.like.layout_
        review = ReviewReader(sheet, ids, self.layout, saved, self.warnings).read(self.occasion, numbered=name is None)
        others = self._links_and_times(sheet, {label, part})
        rest = self._features(sheet, {name, label, part, *others}) | {"numbered": name is None}
        sheet.columns.clear()
        pa.default_memory_pool().release_unused()
        return {"ids": ids, "labels": labels, "classes": classes, "split": split, "review": review, **rest}

    def timing(self, labels: NDArray[np.int8]) -> dict[str, Any]:
        """Return the arguments of a Table that are settled only once every file has been read."""
        if self.layout.time is not None and self.timed is None:
            raise InputError(f'No file has a column "{self.layout.time}". Name the column of times with --time.')
        layout = self.layout
        if self.like is None:
            found = self.timed.clock.found if self.timed else {}
            layout = layout.updated(**found, label_time_order=self.dated and self.dated.clock.order)
        timeline = timeline_of(layout, self.occasion, self.timed, self.dated, labels if self.has_labels else None)
        self.warnings += unix_warnings(layout, self.timed, self.dated)
        return {"layout": layout, "timeline": timeline, "no_test": bool(self.occasion.no_test)}

    def early_rows(self) -> NDArray[np.bool_] | None:
        """Return which rows are from before --as-of, or None if it leaves out none."""
        if self.timed is None or self.occasion.as_of is None:
            return None
        return self.timed.times < self.timed.clock.moment(self.occasion.as_of, "--as-of", self.layout)

    def _read_times(self, sheet: Sheet) -> None:
        layout, occasion = self.layout, self.occasion
        if layout.time is None or sheet.find(layout.time) is None:
            return
        times, clock = read_times(sheet, layout, occasion.as_of)
        self.timed = Timed(times, clock, on_edges=False)
        if not self.in_parts:
            outline = Outline.of(times, clock.given(occasion.as_of, "--as-of", layout))
            check_times([(outline, sheet.at)], layout, clock, clock.given(occasion.from_, "--from", layout))

    def _links_and_times(self, sheet: Sheet, taken: set[str | None]) -> set[str | None]:
        """Read the columns that connect the rows, and return their names with those of the times."""
        self.links = read_links(sheet, self.layout.link)
        names = [link.name for link in self.links]
        for name in names:
            check_unrounded(sheet, name, self.layout, self.early_rows())
        times = [] if self.timed is None else list(map(sheet.find, self.layout.time_columns))
        for name in [*names, *filter(None, times)]:
            if name in taken or (name in times and name in names):
                raise InputError(f'{sheet.name}: column "{name}" is named by two flags. Give it one part to play.')
        return {*names, *times, None if self.layout.label_time is None else sheet.find(self.layout.label_time)}

    def open_beside(
        self, source: Source, role: str, column: str | None, ids: pa.Array | None = None
    ) -> tuple[Sheet, str]:
        """Return a file of labels or splits, and its id column. Two columns with no header are the id and a value."""
        own = self.layout.id or "id"
        if len(sources := sources_of(source, may_be_ids=self.layout.positives_only)) > 1:
            opened = [self.open_beside(one, role, column, ids) for one in sources]
            return joined_sheets(opened, own, [column, self.layout.label_time]), own
        (source,) = sources
        if is_series(source):
            named = series_ids(source, own, self.frame_index, ids, numbered=self.numbered)
            source = {own: named, column or "split": source}
        elif self.layout.positives_only and isinstance(source, list | set | np.ndarray):
            source = {own: list(source)}
        sheet = self._open(source, role, [column, self.layout.label_time], ids=ids)
        if not sheet.header and len(sheet.columns) == 1:
            sheet.columns = dict(zip([own], sheet.columns.values(), strict=True))
        if not sheet.header and len(sheet.columns) == 2 and not (column and sheet.find(column)):
            sheet.columns = dict(zip((own, column or "split"), sheet.columns.values(), strict=True))
        remedy = "Its column of ids needs the same name as that of the nodes, which --id sets."
        name = sheet.require(own, remedy)
        check_unrounded(sheet, name, self.layout)
        return sheet, name

    def _open(self, source: Source, role: str, names: Sequence[str | None], **known: Any) -> Sheet:
        if isinstance(source, Sheet):
            return source
        wanted = [str(name) for name in (self.layout.id or "id", *names) if name is not None]
        known["saved_encoding"] = self.saved_encoding
        # Under a kept comma, 2.500 must reach the typist as text. A kept point needs no such care.
        decimal = self.layout.decimal or ("," if self.layout.feature_decimal == "," else None)
        sheet = read_sheet(source, role, Expected(wanted, encoding=self.layout.encoding, decimal=decimal, **known))
        if isinstance(source, Mapping):
            self.warnings += order_warnings({f"column {shown(name)}": values for name, values in source.items()})
        self.warnings += sheet.warnings
        return sheet

    def _labels(self, nodes: Sheet, ids: pa.Array) -> tuple[NDArray[np.int8], Classes | None, str | None]:
        label, classes = self.layout.label, self._model_classes()
        own = None if label is None else nodes.find(label)
        # A later file may lack the fit's label column, but not one that was named for it.
        optional = self.like is not None and match(self.like.layout_.label or "", [label or ""]) is not None
        if label is None or (optional and own is None and self.occasion.labels is None):
            self.has_labels = False
            return np.full(len(ids), -1, np.int8), classes, None
        remedy = "Name the column of labels with --label"
        if self.occasion.labels is None:
            own = nodes.require(label, f"{remedy}, or give a file that has it with --labels.")
            self._spare_dates(nodes)
            codes, classes = self._coded(nodes, own, classes, len(ids))
            self._date_labels(nodes, np.arange(len(ids)), codes)
            return codes, classes, own
        if own is not None and self.like is None:
            self.warnings.append(f'{nodes.name}: column "{own}" was ignored, since the labels come from --labels.')
        sheet, name = self.open_beside(self.occasion.labels, "the label table", label, ids)
        self._skip_unknown(sheet, name, ids, nodes.name)
        self._spare_dates(sheet)
        dated = {sheet.find(self.layout.label_time)} if self.layout.label_time else set()
        others = [column for column in sheet.columns if column not in {name, *dated}]
        if self.layout.positives_only and others and sheet.find(label) is None:
            self.warnings.append(list_of_cases(sheet, label, others))
            others = []
        if (dated or self.layout.positives_only) and not others:
            costly = classes[1] if classes else self.layout.positive or 1  # a list of cases needs no column to say so
            sheet.columns[label] = pa.chunked_array([pa.repeat(costly, len(sheet))])
        column = sheet.require(label, f"{remedy}, or for a list of confirmed cases give --positives-only.")
        codes, classes = self._coded(sheet, column, classes, len(ids))
        if self.layout.label_time is None:
            if self.layout.time is not None:
                self.warnings += ignored_dates(sheet, {name, column}, "--label-time")
            elif dates := unused_dates(sheet, {name, column}):
                self.warnings.append(
                    f'{sheet.name}: the times in column "{dates}" were ignored. With --label-time "{dates}", an id may '
                    "have several labels, of which the latest wins."
                )
            return _spread(sheet, name, codes, -1, ids, nodes.name, "label"), classes, own
        (rows,) = locate(sheet, [name], ids, nodes.name, _UNKNOWN)
        self._date_labels(sheet, rows, codes)
        return np.full(len(ids), -1, np.int8), classes, own  # the timeline says which label holds

    def _skip_unknown(self, sheet: Sheet, name: str, ids: pa.Array, home: str) -> None:
        if self.layout.unknown_ids == "skip":
            self.warnings += skip_unknown(sheet, [name], ids, home)[1]

    def _spare_dates(self, sheet: Sheet) -> None:
        """Do without the fit's --label-time if these labels lack it, and it only said which of several is latest."""
        name = self.layout.label_time
        inherited = self.like is not None and name == self.like.layout_.label_time
        if name is not None and inherited and self.layout.time is None and sheet.find(name) is None:
            self.layout = replace(self.layout, label_time=None)

    def _date_labels(self, sheet: Sheet, rows: NDArray[np.integer], codes: NDArray[np.int8]) -> None:
        if self.layout.label_time is not None:
            name = sheet.require(self.layout.label_time, "The labels' times belong in the file of the labels.")
            times, clock = read_label_times(sheet, name, self.layout)
            self.dated = DatedLabels(sheet, rows, codes, times, clock)

    def _coded(self, sheet: Sheet, name: str, classes: Classes | None, rows: int) -> tuple[NDArray[np.int8], Classes]:
        labels = read_labels(sheet, name, self.layout, classes)
        if self.layout.positives_only:
            labels = confirmed_only(labels, f'{sheet.name}: column "{name}"', rows)
        self.warnings += labels.warnings
        return labels.codes, labels.classes

    def _model_classes(self) -> Classes | None:
        if self.like is None:
            return None
        other, costly = (value.item() if isinstance(value, np.generic) else value for value in self.like.classes_)
        return (other, costly) if getattr(self.like, "costly_class_", costly) == costly else (costly, other)

    def _split(self, nodes: Sheet, ids: pa.Array) -> tuple[NDArray[np.int8] | None, str | None]:
        remedy = "Name the column that says train, valid or test with --split"
        if self.occasion.splits is None:
            if self.occasion.split is None:
                return None, None
            own = nodes.require(self.occasion.split, f"{remedy}, and its file with --splits.")
            return read_parts(nodes, own), own
        sheet, name = self.open_beside(self.occasion.splits, "the split table", self.occasion.split, ids)
        self._skip_unknown(sheet, name, ids, nodes.name)
        others = [other for other in sheet.columns if other != name]
        column = sheet.require(self.occasion.split or (others[0] if len(others) == 1 else "split"), f"{remedy}.")
        return _spread(sheet, name, read_parts(sheet, column), NONE, ids, nodes.name, "split"), nodes.find(column)

    def _features(self, sheet: Sheet, taken: set[str | None]) -> dict[str, Any]:
        dropped = self._named(sheet, self.layout.drop, "--drop")
        categories = self._named(sheet, self.layout.category, "--category")
        unnamed = [name for name in sheet.unnamed if name not in {*taken, *dropped}]
        if unnamed:
            self.warnings.append(f"{sheet.name}: {listed(unnamed)} has no name in the header, and was left out.")
        left_out = {*taken, *dropped, *unnamed}
        names = [name for name in sheet.columns if name not in left_out]
        if self.timed is not None:
            blank_from(self.occasion.as_of, sheet, names, self.timed.times, self.timed.clock, self.layout)
        schema = None if self.like is None else self.like.encoder_
        typed = type_features(sheet, names, self.layout, schema, categories)
        if typed.date_faults:
            raise InputError(typed.date_faults[0])
        if schema is not None:
            schema.check(typed.features, sheet.name)
        self.layout = typed.layout
        self.warnings += typed.warnings
        return {"features": typed.features, "dates": typed.dates, "dropped": (*dropped, *unnamed)}

    def _named(self, sheet: Sheet, names: Sequence[str], flag: str) -> list[str]:
        if self.like is None:
            return [sheet.require(name, f"Check {flag}.") for name in names]
        return [found for name in names if (found := sheet.find(name)) is not None]


def _spread(
    sheet: Sheet, name: str, codes: NDArray[np.int8], none: int, ids: pa.Array, home: str, what: str
) -> NDArray[np.int8]:
    """Put the codes of a second file in the order of the nodes. An id may be repeated if its rows agree."""
    (rows,) = locate(sheet, [name], ids, home, _UNKNOWN)
    given = np.flatnonzero(codes != none)
    spread = np.full(len(ids), none, np.int8)
    spread[rows[given]] = codes[given]
    clashes = given[spread[rows[given]] != codes[given]]
    if len(clashes):
        remedy = ", or name their dates with --label-time, so that the latest wins" if what == "label" else ""
        other = given[rows[given] == rows[clashes[0]]][-1]
        raise InputError(
            f"{sheet.at(clashes[0])}: the id {shown(ids[rows[other]].as_py())} has another {what} in "
            f"{sheet.beside(other)}. Keep one of the two{remedy}."
        )
    return spread


def _refuse_totals(sheet: Sheet) -> None:
    for column in sheet.columns.values():
        if is_text(column) and fold(last := column[-1].as_py() or "").rstrip(":") in TOTALS:
            if pc.sum(pc.equal(column, last)).as_py() == 1:
                raise InputError(
                    f"{sheet.at(-1)}: the last row is marked {shown(last)}, as a row of totals is. Delete it, or if "
                    "it is data, move it up."
                )
        elif not blank(column[-1:])[0].as_py():
            return
