"""The nodes of a graph that has no node file: those that its edges and its labels name."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.errors import InputError
from dist_cs.messages import counted, listed, shown
from dist_cs.read import limits
from dist_cs.read.columns import is_text
from dist_cs.read.edge_files import EdgeFiles
from dist_cs.read.ids import distinct_ids, one_spelling, present_ids
from dist_cs.read.nodes import NodeReader
from dist_cs.read.options import Schema, Source
from dist_cs.read.raw_table import RawTable
from dist_cs.read.values import GAPS

GAP = r"^(?i:\?|\\N|null|none|nan|na|#?n/a|<na>|-)$"
DECORATION = r"""^['"]+|\p{Cf}|(\.0+)?['"]*$"""  # quotes, invisible characters, and what pandas adds to an integer
_ADDED = r"""^(-?\d+)\.0+$|^['"](.*?)['"]?$|[\x{200B}\x{200E}\x{FEFF}]"""  # of those, what is never part of a name
FEW = 0.05  # the share of words among numbered ids up to which they are more likely a title or a footer
_TWINS, _FEW_TWINS = 0.02, 4  # the share, and the number, of ids that may have a twin by chance


class Unlinked(NamedTuple):
    """The labelled ids that are in no edge."""

    labelled: int  # all the different ids of the labels
    unlinked: int
    example: str | int | None
    linked_example: str | int | None  # an id of the edges

    def checked(self, labels: str, edges: str, schema: Schema) -> str:
        """Return a warning, or refuse the files of these names if they have no id in common."""
        if self.unlinked == self.labelled:
            raise InputError(
                f"No id in {labels} is in an edge of {edges}: the labels have ids like {shown(self.example)}, and the "
                f"edges like {shown(self.linked_example)}. Write them in the same way."
            )
        fate = "They are kept as isolated nodes" if schema.horizon is None else "No queue can reach them"
        return f"{self.unlinked:,} of the labelled ids, such as {shown(self.example)}, are in no edge. {fate}."


def without_node_file(reader: NodeReader, edges: Source) -> tuple[RawTable, EdgeFiles]:
    """Return a raw table of the ids that the edges and the labels name, and the edges."""
    refuse_links(reader.schema)
    labelled = None
    if reader.read_options.labels is not None:
        labels, name = reader.open_beside(reader.read_options.labels, "the label table", reader.schema.label)
        reader.read_options, labelled = replace(reader.read_options, labels=labels), present_ids(labels, name)
    elif reader.like is None and reader.schema.label is not None:
        raise InputError("With no node file, the labels need a file of their own. Give it with --labels.")
    files = EdgeFiles.read(edges, reader.schema, labelled, reader.saved_encoding)
    if not len(files):
        raise InputError(f"{files.name} has no edges, and there is no node file. Check the export that made it.")
    ends = files.named_ids()
    named = ends if labelled is None else [*ends, labelled]
    kind = pa.string() if any(map(is_text, named)) else pa.int64()
    linked = one_spelling(distinct_ids(files.name, ends, kind))
    ids = one_spelling(distinct_ids(files.name, [linked, named[-1]], kind))
    limits.check_rows(f"The list of the nodes in {files.name}", len(ids))
    if is_text(ids):
        reader.warnings += check_ids(files.name, ids, reader.schema)
    if labelled is not None and len(ids) > len(linked):
        counts = len(one_spelling(labelled.unique())), len(ids) - len(linked)
        found = Unlinked(*counts, ids[len(linked)].as_py(), linked[0].as_py())
        reader.warnings.append(found.checked(labels.name, files.name, reader.schema))
    ids = ids.sort()
    if reader.schema.time is not None and is_text(ids):
        # Shorter ids come first, so that numbers keep their order even if some later id is a word.
        ids = ids.take(pc.sort_indices(pc.utf8_length(ids)))
    return RawTable(files.name, {reader.schema.id or "id": pa.chunked_array([ids])}, range(len(ids))), files


def refuse_links(schema: Schema) -> None:
    if schema.link:
        raise InputError("--link names a column of the node file, but there is none. Give it as NODES.")


def check_ids(file: str, ids: pa.Array, schema: Schema) -> list[str]:
    """Refuse text ids that name no node, or a node twice, and return warnings about those that only may."""
    name, numbered = schema.id or "id", pc.match_substring_regex(ids, r"\d")
    if schema.trusts(name):
        return []
    warnings = []

    def report(finding: str, remedy: str, *, certain: bool) -> None:
        if certain and not schema.lenient:
            raise InputError(f"{file}: {finding}. {remedy} Or else give --trust {shown(name)}.")
        warnings.append(f"{file}: {finding}. {remedy}")

    is_gap = pc.match_substring_regex(ids, GAP)
    if gaps := ids.filter(is_gap).to_pylist():
        # Among names, NA may be a country and None a user.
        certain = not set(gaps).isdisjoint(GAPS) or 2 * numbered.true_count > len(ids)
        report(f"{listed(gaps)} was read as a node's id", "If it marks a gap, delete those edges.", certain=certain)
    words = ids.filter(pc.invert(pc.or_(is_gap, numbered)))
    if 0 < len(words) <= FEW * len(ids):
        finding = f"{listed(words[:5].to_pylist())} was read as a node's id, though the others hold digits"
        report(finding, "If it comes from a header, a title or a footer, delete that line.", certain=False)
    # A few ids may well differ only in case or in leading zeros, but none only in what an export adds.
    bare = pc.replace_substring_regex(ids, _ADDED, r"\1\2")
    for plain, allowed in ((bare, 0), (plain_ids(ids), max(_FEW_TWINS, _TWINS * len(ids)))):
        first = pc.index_in(plain, plain).to_numpy()
        if len(twins := np.flatnonzero(first != np.arange(len(ids)))):
            finding = (
                f"the ids {shown(ids[twins[0]])} and {shown(ids[first[twins[0]]])} were read as two nodes "
                f"({counted(len(twins), 'such pair')} in all)"
            )
            report(finding, "If they are one, write them in the same way.", certain=len(twins) > allowed)
            break
    return warnings


def plain_ids(ids: pa.Array) -> pa.Array:
    """Return one spelling for all the ids that an export may have made of one."""
    plain = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(ids, "NFKC")), DECORATION, "")
    return pc.if_else(pc.ascii_is_decimal(plain), pc.ascii_ltrim(plain, "0"), plain)
