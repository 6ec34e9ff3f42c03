"""The tasks that read the parts of the node file, each of which is checked and typed as a whole file would be."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.engine.spill import batch, gather, partition_by, whole
from dist_cs.errors import InputError
from dist_cs.read.agreement import check_same_columns
from dist_cs.read.columns import blank, decoded, is_text
from dist_cs.read.formats.parts import Part
from dist_cs.read.ids import INTEGER
from dist_cs.read.implied import Unlinked, check_ids, plain_ids
from dist_cs.read.labels import distinct_labels, read_subsets
from dist_cs.read.nodes import NodeReader
from dist_cs.read.options import ReadOptions, Schema
from dist_cs.read.outlier_times import Outline
from dist_cs.read.raw_table import RawTable
from dist_cs.read.zoning import Style
from dist_cs.shards.folder import LABEL, SPLIT, TIME, VALUE
from dist_cs.shards.links import put_holders, values_of
from dist_cs.shards.plan import Phases, Plan, keys_of
from dist_cs.store.records import from_state, to_state

LINE = "line"  # in the files of ids and of marks: a row's number in its part's file
ANNOTATION = "mark/"  # starts the name of a column of dated labels, or of their times


class AnnotationColumns(NamedTuple):
    """The columns of labels, of their times and of the split, which are no features."""

    required: list[str]
    named: list[str]  # those, and the ones that are left out if they are there
    beside: bool  # whether any come in a file of their own, for which the rows need ids
    label: str | None  # the column of labels, if it stays with its rows and so is not among the `required`
    split: str | None  # the same for the column of subsets


class NodePart(TypedDict):
    """What a task says of the part that it has read."""

    name: str
    lines: int
    rows: int  # those of the lines that are from before --as-of
    numbered: bool
    links: dict[str, str]  # the kind of each
    dated: bool | None  # None if the rows have no times
    span: list[float]  # the first and the last time
    outline: list[Any]  # of the times, as `numbered_outline` gives it
    styles: dict[str, Style]  # of the columns of dates
    text_ids: bool
    kinds: dict[str, str]  # each feature's: "text", "dates", "empty", "float32" or "float64"
    dropped: list[str]
    schema: dict[str, Any]  # with what the part showed, such as its decimal mark
    warnings: list[str]


def read_nodes(phases: Phases, plan: Plan, parts: Sequence[Part], annotations: AnnotationColumns) -> list[NodePart]:
    """Read every part, and spill its ids, its features and its annotations."""
    (first,) = phases.tasks(_read_part, (plan, annotations), [(0, parts[0])])
    # What the first part showed settles the others' doubtful cells. Zones are compared once all have been read.
    plan = replace(plan, schema=replace(from_state(Schema, first["schema"]), date_zones=(), clock_zone=None))
    found = [first, *phases.tasks(_read_part, (plan, annotations), list(enumerate(parts))[1:])]
    if not (filled := [part for part in found if part["rows"]]):
        if any(part["lines"] for part in found):
            raise InputError(f"Nothing in the data is from before --as-of {plan.as_of}. Give a later one.")
        raise InputError(f"{parts[0].file} has no rows. Check the export that made it.")
    if texts := _mixed_columns(filled):  # in some parts, every category happened to look like a number
        plan = replace(plan, schema=plan.schema.updated(category=(*plan.schema.category, *texts)))
        found = list(phases.tasks(_read_part, (plan, annotations), list(enumerate(parts))))
    return found


def first_lines(parts: Sequence[NodePart]) -> list[int]:
    """Return the number that each part's first line has in the whole file, from 0. Rows without ids go by these."""
    return list(accumulate((part["lines"] for part in parts[:-1]), initial=0))


def nodes_in_bucket(plan: Plan, parts: Sequence[NodePart], bucket: int) -> pa.Table:
    """Return the `key` of each node in a bucket, its `part` and its line there, and its `number` among all the rows."""
    pieces = [plan.spill.get(f"ids/{index}", bucket) for index in range(len(parts))]
    nodes, owners = pa.Table.from_batches(pieces), np.repeat(np.arange(len(parts)), list(map(len, pieces)))
    numbers = np.cumsum([0, *(part["rows"] for part in parts)])[owners] + nodes["row"].to_numpy()
    return nodes.append_column("part", [owners]).append_column("number", [numbers])


def feature_types(parts: Sequence[NodePart]) -> dict[str, pa.DataType]:
    """Return the one type in which each feature is stored."""
    filled, types = [part["kinds"] for part in parts if part["rows"]], {}
    for name in filled[0]:
        kinds = {part[name] for part in filled} - {"empty"}
        types[name] = pa.string() if "text" in kinds else pa.float32() if kinds == {"float32"} else pa.float64()
    return types


def _mixed_columns(parts: Sequence[NodePart]) -> list[str]:
    """Return the columns that are categories, though not in every part. Other differences are refused."""
    check_same_columns([(part["name"], [*part["kinds"], *([] if part["numbered"] else ["id"])]) for part in parts])
    mixed = []
    for name in parts[0]["kinds"]:
        by_kind: dict[str, list[NodePart]] = {}
        for part in parts:
            if (kind := part["kinds"][name]) != "empty":
                by_kind.setdefault("numbers" if kind.startswith("float") else kind, []).append(part)
        rows = {kind: sum(part["rows"] for part in some) for kind, some in by_kind.items()}
        if len(rows) > 1 and 2 * rows.get("text", 0) <= sum(rows.values()):
            where = " and ".join(f"{kind} in {some[0]['name']}" for kind, some in by_kind.items())
            raise InputError(
                f'Column "{name}" holds {where}. Correct it, read it as categories with --category "{name}", or '
                "--drop it."
            )
        if len(rows) > 1:
            mixed.append(name)
    return mixed


def _read_part(shared: tuple[Plan, AnnotationColumns], item: tuple[int, Part]) -> NodePart:
    (plan, annotations), (index, part) = shared, item
    schema = plan.schema
    raw = NodeReader(schema.updated(drop=(*schema.drop, *annotations.named)), ReadOptions(), None).open(
        part, "the node table"
    )
    if not len(raw):
        return _store(plan, index, raw.name, pa.table({"id": pa.array([], pa.int64())}), pa.table({}), [])
    remedy = "Name the columns of the labels and of the split with --label and --split."
    annotated = {ANNOTATION + name: decoded(raw.columns[raw.require(name, remedy)]) for name in annotations.required}
    labels = None if annotations.label is None else decoded(raw.columns[raw.require(annotations.label, remedy)])
    if labels is not None:
        distinct_labels(raw, raw.require(str(annotations.label), remedy))  # refuses what cannot be labels
    subsets = None if annotations.split is None else read_subsets(raw, raw.require(annotations.split, remedy))
    for name in annotations.named:
        raw.columns.pop(raw.find(name) or "", None)
    reader = NodeReader(
        replace(schema, label=None, label_time=None),
        ReadOptions(as_of=plan.as_of),
        None,
        list(raw.warnings),
        in_parts=True,
    )
    fields = reader.fields(raw, plan.needs_ids or annotations.beside)
    ids, features, lines, timed = fields["ids"], fields["features"], np.asarray(raw.rows), reader.timed
    kept = np.ones(len(ids), bool) if (early := reader.early_rows()) is None else early
    if annotated:
        given = ~np.logical_and.reduce([blank(column).to_numpy() for column in annotated.values()])
        table = pa.table({"id": ids if fields["numbered"] else ids.cast(pa.large_string()), LINE: lines, **annotated})
        plan.spill.put(f"marks/{index}", [whole(table.filter(given & kept))])
    beside = {VALUE + link.name: values_of(link) for link in reader.links}
    if timed is not None:
        beside[TIME] = timed.times
    if labels is not None:
        beside[LABEL + "text"] = labels.cast(pa.string())
        plan.spill.put(f"classes/{index}", [whole(classes_of(labels.filter(kept), lines[kept]))])
    if subsets is not None:
        beside[SPLIT + "code"] = subsets
    names = pa.table({"id": ids, **beside})
    if not kept.all():
        names, lines = names.filter(kept), lines[kept]
        features = features.filter(kept) if features.num_columns else features
    found = _store(plan, index, raw.name, names, features, None if fields["numbered"] else lines)
    if reader.links:
        put_holders(plan, index, names)
    found["lines"], found["links"] = len(ids), {link.name: link.kind for link in reader.links}
    found["kinds"] |= {name: "dates" for name in fields["dates"] if found["kinds"][name] != "empty"}
    found["dropped"], found["warnings"] = list(fields["dropped"]), reader.warnings
    schema = replace(reader.schema, label=schema.label, label_time=schema.label_time)
    styles = zip(schema.dates, map(Style, schema.date_orders, schema.date_zones), strict=True)
    found["styles"] = {name: style for name, style in styles if style.basis and found["kinds"][name] != "empty"}
    if timed is not None:
        schema, found["dated"] = schema.updated(**timed.clock.found), timed.clock.dated
        found["styles"][str(schema.time)] = timed.clock.style
        outline = Outline.of(timed.times, timed.clock.given(plan.as_of, "--as-of", schema))
        found["outline"] = numbered_outline(outline, raw)
        found["span"] = [float(timed.times[kept].min()), float(timed.times[kept].max())] if kept.any() else []
    found["schema"] = to_state(schema)
    return found


def classes_of(labels: pa.ChunkedArray, lines: np.ndarray) -> pa.Table:
    """Return each different label, its text, the first line that has it, and how many do."""
    text = labels.cast(pa.string())
    _, firsts, counts = np.unique(pc.index_in(text, text.unique()), return_index=True, return_counts=True)
    return pa.table({"label": labels.take(firsts), "text": text.take(firsts), LINE: lines[firsts], "rows": counts})


def numbered_outline(outline: Outline, raw: RawTable) -> list[Any]:
    """Return an outline as a phase keeps it, with the numbers that its rows have in their file."""
    return [outline.times, outline.counts, np.array([raw.rows[row] for row in outline.rows], np.int64)]


def implied_part(shared: tuple[Plan, Sequence[str], str], bucket: int) -> NodePart:
    """Make a part of the ids in one bucket of these files, for a graph that has no node file."""
    plan, files, name = shared
    ids = plan.queried_ids(files, bucket)
    whole_numbers = pc.all(pc.match_substring_regex(ids, INTEGER), min_count=0).as_py()
    names = pa.table({"id": ids.cast(pa.int64()) if whole_numbers else ids})
    return _store(plan, bucket, name, names, pa.table({}), range(len(ids)))


def unlinked_labels(phases: Phases, plan: Plan, edges: Sequence[str], labels: Sequence[str]) -> Unlinked:
    """Compare the ids in these spilled files of the edges and of the labels."""
    found = phases.tasks(_unlinked_in_bucket, (plan, edges, labels), range(plan.buckets))
    labelled, unlinked, *examples = zip(*found, strict=True)
    return Unlinked(sum(labelled), sum(unlinked), *(next(filter(None, some), None) for some in examples))


def _unlinked_in_bucket(shared: tuple[Plan, Sequence[str], Sequence[str]], bucket: int) -> Unlinked:
    plan, edges, labels = shared
    linked, labelled = (gather(plan.spill, names, bucket)["key"].unique() for names in (edges, labels))
    unlinked = labelled.filter(pc.invert(pc.is_in(labelled, linked)))
    return Unlinked(len(labelled), len(unlinked), *(ids[0].as_py() if len(ids) else None for ids in (unlinked, linked)))


def check_implied(phases: Phases, plan: Plan, name: str) -> list[str]:
    """Check the ids of a graph that has no node file. They are dealt again, so that the spellings of one id meet."""
    list(phases.tasks(_deal_spellings, plan, range(plan.buckets)))
    return [warning for some in phases.tasks(_check_spellings, (plan, name), range(plan.buckets)) for warning in some]


def _deal_spellings(plan: Plan, bucket: int) -> None:
    ids = plan.spill.get(f"names/{bucket}")["id"].cast(pa.large_string())
    plan.spill.put(f"spellings/{bucket}", partition_by(batch(id=ids), plan.bucket_of(plain_ids(ids)), plan.buckets))


def _check_spellings(shared: tuple[Plan, str], bucket: int) -> list[str]:
    plan, name = shared
    ids = gather(plan.spill, (f"spellings/{index}" for index in range(plan.buckets)), bucket)["id"]
    return check_ids(name, ids.combine_chunks(), plan.schema)


def _store(plan: Plan, index: int, name: str, names: pa.Table, features: pa.Table, lines: Any) -> NodePart:
    """Spill a part's rows. `names` holds their ids, values and times. Numbered rows have no `lines`."""
    ids = names["id"].combine_chunks()
    keys = keys_of(ids[:0] if lines is None else ids)
    lines = np.asarray([] if lines is None else lines, np.int64)
    rows = batch(key=keys, row=np.arange(len(keys), dtype=np.int32), **{LINE: lines})
    plan.spill.put(f"ids/{index}", partition_by(rows, plan.bucket_of(keys), plan.buckets))
    plan.spill.put(f"names/{index}", [whole(names)])
    if features.num_columns:
        plan.spill.put(f"features/{index}", [whole(features)])
    return {
        "name": name,
        "lines": len(ids),
        "rows": len(ids),
        "numbered": len(keys) < len(ids),
        "links": {},
        "dated": None,
        "span": [],
        "outline": [],
        "styles": {},
        "text_ids": is_text(ids),
        "kinds": {name: _kind(features[name]) for name in features.column_names},
        "dropped": [],
        "schema": to_state(plan.schema),
        "warnings": [],
    }


def _kind(column: pa.ChunkedArray) -> str:
    if column.null_count == len(column):
        return "empty"
    return "text" if is_text(column) else "float32" if pa.types.is_float32(column.type) else "float64"
