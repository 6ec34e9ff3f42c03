"""A prepared folder, as Python users open it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dist_cs.data.kinds import other_roles
from dist_cs.data.table import Dataset
from dist_cs.errors import InputError, warn
from dist_cs.read.features import date_faults
from dist_cs.read.names import match
from dist_cs.read.nodes import Fitted
from dist_cs.read.options import takes_options
from dist_cs.shards.drawing import draw
from dist_cs.shards.folder import POSITION, Prepared
from dist_cs.shards.opening import open_rows
from dist_cs.shards.related import with_tables
from dist_cs.shards.rows import RowMaker, roles_of_rows
from dist_cs.shards.sample import GraphSample, TableSample
from dist_cs.shards.scanning import Scanner
from dist_cs.store.location import Place


@dataclass(frozen=True, eq=False, repr=False)
class PreparedGraph(Dataset):
    """A graph or a table in a folder that `prepare` wrote. The estimators and `backtest` take it in place of either."""

    sample: TableSample

    def __len__(self) -> int:
        return int(self.sample.census.labels.sum())

    def __repr__(self) -> str:
        return f"PreparedGraph({len(self):,} rows, {self.sample.prepared.edges.count:,} edges)"

    @classmethod
    @takes_options(graph=True)
    def open(
        cls,
        folder: Place,
        *,
        like: Fitted | None = None,
        workers: int | None = None,
        address: str | None = None,
        **options: Any,
    ) -> "PreparedGraph":
        """Open a prepared folder. Of the keywords of `Graph.read`, it takes those about labels, time and the queue.

        Args:
            folder: The `out` of `prepare`, whose example opens one.
            like: A fitted model. Options that are left out are then its own, and the labels may be absent.
            workers, address: How many processes look through the blocks, and on which Ray cluster.
        """
        return cls(sample_of(Scanner(Prepared.open(folder), workers, address), options, like)).warned()

    def as_of(self, moment: Any) -> Self:
        """Return what was known before a moment, as `Graph.as_of` does. The folder is filtered, and not copied."""
        return replace(self, sample=self.sample.as_of(moment))

    def describe(self) -> str:
        """Say what was understood, in a few lines. The features' gaps are those of a sample."""
        return self.sample.describe()

    def warned(self) -> Self:
        for message in self.sample.warnings:
            warn(message)
        return self


def sample_of(scanner: Scanner, options: Mapping[str, Any], like: Fitted | None) -> TableSample:
    """Return the driver's sample of a folder, which is checked as its files would be."""
    opened, home = open_rows(scanner, options, like), str(scanner.prepared.folder)
    asked, drawn = opened.read_options, draw(opened.maker.at(opened.moment, scanner), scanner)
    if not len(drawn.positions):
        raise InputError(f"Nothing in the data is from before --as-of {asked.as_of}. Give a later one.")
    maker, warnings = drawn.maker, list(opened.warnings)
    rows = replace(scanner, prepared=maker.prepared).fetch(drawn.positions)
    # A value that --only names may well be absent from a sample.
    checked = maker if len(rows) == drawn.census.labels.sum() else replace(maker, schema=replace(maker.schema, only=()))
    checked.review(rows, None, None if like is None else like.schema_, warnings)
    if like is None:
        maker = replace(maker, schema=replace(maker.schema, other_roles=_other_roles(maker, rows)))
    empty = replace(
        maker.table(rows[:0]), classes=opened.classes, no_test=bool(asked.no_test), warnings=tuple(warnings)
    )
    sample = (GraphSample if maker.prepared.is_graph else TableSample)(
        **vars(empty),
        source=maker,
        scanner=scanner,
        census=drawn.census,
        positions=drawn.positions[:0],
        since=asked.since,
    )
    sample = with_tables(sample.redrawn(drawn._replace(maker=maker), rows), options, like)
    sample = sample.check_trusted(options.get("trust"))
    sample.check_start(asked)
    if like is None:
        for name in sample.schema.drop:
            if match(name, sample.dropped) is None:
                raise InputError(f'{home} has no column "{name}". Check --drop.')
        return sample
    like.encoder_.check(sample.features, home)
    used = {name: sample.features[name] for name in sample.features.column_names if match(name, like.encoder_.is_text)}
    for fault in date_faults(home, used, sample.dates, like.schema_):
        raise InputError(fault)
    return sample


def _other_roles(maker: RowMaker, rows: pa.Table) -> tuple[str, ...]:
    table = maker.table(rows)
    labelled = table.labels >= 0
    if table.looks_ahead:  # a node that was cleared has no label there, but it shows what kind of node gets one
        labelled |= np.isin(rows[POSITION].to_numpy(), maker.labelling.positions)
    return other_roles(roles_of_rows(maker.prepared, rows), labelled)
