"""The split that a model keeps from its fit, and how it finds the same rows in later data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.data.digests import content_digest, digest, row_hashes
from dist_cs.data.graph import Graph
from dist_cs.data.split_rule import SplitRule
from dist_cs.data.splits import resolve_split
from dist_cs.data.table import Table
from dist_cs.data.task import TrainingSet
from dist_cs.read.subsets import LATER, NONE, TEST

_FEWEST = 5  # rows of a class, whose absence is no accident
_PSEUDO_NEGATIVE = 8  # added to the subset of an unconfirmed row, which it keeps only until it gets a label
_UNLABELLED = 16  # added to the subset of a given test row that had no label


@dataclass(frozen=True)
class MatchedSplit:
    """What a model remembers of some rows."""

    ids: pa.Array | None  # as the fit knew the rows; None if there is no telling which of them it knew
    split: np.ndarray | None  # the one in force; with None every label is known


@dataclass(frozen=True)
class SeededSplit:
    """A split that is not listed by id. It is drawn again from its seed, for the very same labels."""

    labels: str | None  # their digest, or None if the fit was given its split
    seed: int

    def subsets_of(self, table: Table) -> np.ndarray | None:
        if self.labels != digest([table.labels]):
            return None
        return resolve_split(replace(table, split=None), self.seed)


@dataclass(frozen=True)
class SavedSplit:
    """The subset of each row that had a subset or a label in the fit."""

    ids: pa.LargeStringArray
    subsets: np.ndarray
    numbered: bool  # whether the ids were only row numbers
    chosen: np.ndarray  # for each row of the fit, whether it is among the ids
    features: list[str]
    content: str  # the digest of those features, and of any edges
    drawn: bool  # whether dist-cs made the split
    until: float | None  # where the split is by time: the fit learnt nothing from this moment on
    queued: pa.LargeStringArray  # the fit's leads. Labels that these get later are no fair sample.
    cells: np.ndarray | None  # a hash of each of the `ids`' rows, if those ids only count the rows of a plain table
    by_seed: SeededSplit | None = None  # in place of `ids`. Row numbers then count as ids.
    rule: SplitRule | None = None  # for every row that is not among the `ids`, if the fit held only a sample

    @classmethod
    def of(cls, table: Table, training: TrainingSet[Any], features: Iterable[str]) -> SavedSplit:
        """Keep the split of a fit. `features` names the columns that the model reads."""
        split = training.split
        chosen, names = (split != NONE) | (table.labels >= 0), list(features)
        unconfirmed = (table.labels < 0) & ((split != TEST) | (table.split is None))
        if table.task.positives_only:
            chosen, split = np.ones(len(table), bool), np.where(unconfirmed, split + _PSEUDO_NEGATIVE, split)
        split = np.where((table.labels < 0) & (split == TEST), TEST + _UNLABELLED, split).astype(np.int8)
        ids = table.ids.filter(chosen).cast(pa.large_string())
        content = content_digest(table, names)
        cells = row_hashes(table.among(chosen), names) if _only_counts(table) else None
        drawn, until = table.split is None, training.until
        return cls(
            ids, split[chosen], table.numbered, chosen, names, content, drawn, until, ids[:0], cells, rule=training.rule
        )

    @property
    def labelled_ids(self) -> pa.Array:
        return self.ids.filter(self.subsets < _PSEUDO_NEGATIVE)

    @property
    def plain_subsets(self) -> np.ndarray:
        """The subset of each of the `ids`, whether or not it had a label."""
        return self.subsets % _PSEUDO_NEGATIVE

    def labelled(self, table: Table) -> np.ndarray:
        """Mark the rows whose label the fit knew. The next export may count its own rows with the same numbers."""
        if self.numbered or table.numbered:
            return np.zeros(len(table), bool)
        places = _places(table.ids, self.ids)
        known = np.append(self.subsets < _PSEUDO_NEGATIVE, False)[places]
        if self.cells is not None:
            known[known] = self.cells[places[known]] == row_hashes(table.among(known), self.features)
        return np.asarray(known)

    def with_queue(self, ids: pa.Array) -> SavedSplit:
        return replace(self, queued=ids.cast(pa.large_string()))

    def subsets_of(self, table: Table) -> np.ndarray | None:
        """Return the subset that each row had in the fit, or None if there is no telling which rows those were."""
        if self.by_seed:
            return self.by_seed.subsets_of(table)
        ids = self._fitted_ids(table)
        return None if ids is None else self._subsets(ids, table) % _PSEUDO_NEGATIVE

    def match(self, table: Table) -> MatchedSplit:
        """A given split wins. Without one, each row has its subset in the fit, and any other label is known."""
        if self.by_seed:
            return MatchedSplit(table.ids, self.subsets_of(table) if table.split is None else table.split)
        ids = self._fitted_ids(table)
        if table.split is not None or ids is None:
            return MatchedSplit(ids, table.split)
        subsets = self._subsets(ids, table)
        subsets[(subsets // _PSEUDO_NEGATIVE == 1) & (table.labels >= 0)] = LATER
        return MatchedSplit(ids, subsets % _PSEUDO_NEGATIVE)

    def _subsets(self, ids: pa.Array, table: Table) -> np.ndarray:
        if self.rule is None:
            return look_up(ids, self.ids, self.subsets, LATER)
        listed = look_up(ids, self.ids, self.subsets, -1)
        return np.where(listed < 0, self.rule.subsets_of(replace(table, split=None)), listed)

    def _fitted_ids(self, table: Table) -> pa.Array | None:
        if not (self.numbered or table.numbered):
            return table.ids
        # A row number names the same row only in the same data.
        if table.unheld:
            return table.ids if table.unheld == self.content else None
        if len(table) != len(self.chosen) or content_digest(table, self.features) != self.content:
            return None
        return self.ids.take(pa.array(np.cumsum(self.chosen) - 1, mask=~self.chosen))


def labels_lost(known: int, costly_share: float | None, left: np.ndarray) -> bool:
    """Say whether most of the labels that a fit knew are gone, or most of one class, as when a file is forgotten."""
    if 2 * len(left) < known or costly_share is None:
        return 2 * len(left) < known
    expected = known * np.array([1 - costly_share, costly_share])
    return bool(((2 * np.bincount(left == 1, minlength=2) < expected) & (expected >= _FEWEST)).any())


def _only_counts(table: Table) -> bool:
    """Tell whether the ids of rows that no edge refers to are 0 or 1 and the numbers after it."""
    if table.numbered or not pa.types.is_integer(table.ids.type) or (isinstance(table, Graph) and table.has_edges):
        return False
    low, high = pc.min_max(table.ids).as_py().values()
    return bool(low in (0, 1) and high - low + 1 == len(table))


def look_up(ids: pa.Array, kept: pa.LargeStringArray, codes: np.ndarray, missing: int) -> np.ndarray:
    """Return the code that is kept for each id, or else `missing`. An id is a name, so 17 and "17" are the same."""
    return np.asarray(np.append(codes, np.int8(missing))[_places(ids, kept)])


def _places(ids: pa.Array, kept: pa.LargeStringArray) -> np.ndarray:
    """Return the place of each id among the kept ones, or else their number."""
    if not len(kept):
        return np.zeros(len(ids), np.intp)
    names = ids.cast(pa.large_string())
    if names.equals(kept):  # these are the rows of the fit
        return np.arange(len(kept))
    return np.asarray(pc.index_in(names, kept).fill_null(len(kept)))
