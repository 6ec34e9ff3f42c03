"""Derived inputs that give the label away. They are checked as the user's columns are, under the user's names."""

from collections.abc import Iterator

import numpy as np

from dist_cs.cascade.features.model_input import ModelInput
from dist_cs.data.graph import EDGES
from dist_cs.data.leaks import (
    GIVEAWAY,
    WITHOUT_EDGE_COLUMN,
    Leak,
    Sample,
    gives_away,
    leaks_in_links,
    without_link,
)
from dist_cs.data.related_leaks import names_of, without_column
from dist_cs.features.declarations import ROWS, Feature
from dist_cs.features.descriptions import Description
from dist_cs.gnn.network import Array
from dist_cs.messages import shown

_NEARLY = 0.85
_PERFECT = 0.999  # below which a sum of amounts, unlike a mark, may be a strong and honest sign
_PLENTY = 50  # rows of each class. With fewer, one of many summaries of a strong and honest sign often looks perfect.


def derived_leaks(model_input: ModelInput, split: Array) -> Iterator[Leak]:
    """Yield the links, edge columns and edges from which an input that tells the label was made."""
    spec, sample = model_input.spec, Sample(model_input.graph.labels, split)
    certain = sample.beyond_luck(len(model_input.derived))
    plenty = min(sample.costly.sum(), (~sample.costly).sum()) >= _PLENTY
    linked = model_input.graph.with_link_values()
    for link in linked.links:
        if (auroc := sample.ranking(link.codes >= 0)) >= GIVEAWAY:
            finding = f"Whether a row has a value of {shown(link.name)} {gives_away(auroc)}."
            yield Leak((link.name,), finding, without_link(link.name), certain)
    if not spec.history and not spec.looks_ahead:
        yield from leaks_in_links(linked, sample.seen_labels)
    for _, about, values in model_input.derived.values():
        if about.feature is not None and about.feature.table != ROWS:
            yield from _in_summary(model_input, about, values, sample, plenty)
            continue
        # The links come first. What is made from a trusted amount is trusted too.
        if not (names := (*about.links, *about.columns)):
            continue
        auroc = sample.ranking(values)
        # The first rows of a value have no known labels to go by, which keeps the share below a perfect score.
        if about.feature == Feature.of_link("known_costly_share", names[0]) and auroc >= _NEARLY:
            yield from (leak for leak in leaks_in_links(linked, sample.seen_labels) if names[0] in leak.names)
        if auroc >= GIVEAWAY:
            finding = f"The input {shown(about.name)}, which is made from {shown(names[0])}, {gives_away(auroc)}."
            sure = plenty and (bool(about.links) or auroc >= _PERFECT or _is_mark(values[sample.rows], sample))
            yield Leak(names, finding, without_link(names[0]) if about.links else WITHOUT_EDGE_COLUMN, sure)
    if not model_input.wiring.relations or not spec.edges:
        return
    # Many edges may be the very sign of a case. That only cases have any says how the edges were gathered.
    degrees = model_input.degrees()
    for place, name in enumerate(spec.sets[: spec.edge_sets]):
        out, into = degrees[4 * place : 4 * place + 2] > 0
        if (auroc := max(map(sample.ranking, (out, into, out | into)))) >= GIVEAWAY:
            name = name or (spec.types[0] if len(spec.types) == 1 else "")
            finding = f"Whether a node has any {f'{shown(name)} ' if name else ''}edges {gives_away(auroc)}."
            names = tuple(filter(None, (name, model_input.graph.schema.edge_type, EDGES)))
            yield Leak(names, finding, "leave those edges out, or export those of all nodes", certain)


def _in_summary(
    model_input: ModelInput, about: Description, values: Array, sample: Sample, plenty: bool
) -> Iterator[Leak]:
    """Yield an input from a related table, if it tells the label."""
    one, database = about.feature, model_input.graph.database
    if one is None or database is None or (auroc := sample.ranking(values)) < GIVEAWAY:
        return
    table = database.links[one.table][one.via] if one.via else one.table
    column = one.column if table in database.tables and one.column in database.tables[table].schema.is_text else ""
    removal = (
        without_column(table, column)
        if column
        else "leave that table out, or date each of its rows by when it became known"
    )
    finding = (
        f"The input {shown(about.name)}, which is made from the table {shown(table or 'rows')}, {gives_away(auroc)}."
    )
    sure = plenty and (auroc >= _PERFECT or _is_mark(values[sample.rows], sample))
    yield Leak(names_of(table, column) if table else (one.column,), finding, removal, sure)


def _is_mark(values: Array, sample: Sample) -> bool:
    """Say whether most rows of one class have the same value, as those with no refund have."""
    classes = values[sample.costly], values[~sample.costly]
    return any(2 * np.unique(own, return_counts=True)[1].max() > len(own) for own in classes)
