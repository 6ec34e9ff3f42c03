"""The labels and the split of a prepared folder's rows: those in its blocks, and those that files give by id."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.digests import digest
from dist_cs.read.subsets import NONE
from dist_cs.read.timeline import Verdicts
from dist_cs.shards.folder import LABEL, LABELS, POSITION, SPLIT, SPLITS

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Labelling:
    """Gives any rows their labels. Labels that are in the blocks need only the code of each different text."""

    texts: pa.Array | None
    codes: Array
    positions: Array
    """Of the rows that a file names, sorted. The next two have an entry for each."""
    labels: Array | None
    """It is None if no file gives labels."""
    split: Array | None
    dated: tuple[Array, Array, Array] | None
    """The position, the time and the code of each label that has a date, in order of position."""
    split_in_blocks: bool = False

    @property
    def kinds(self) -> tuple[str, ...]:
        """The files of a block that `of` needs beside the ids."""
        return (*[LABELS] * (self.texts is not None), *[SPLITS] * self.split_in_blocks)

    @property
    def has_labels(self) -> bool:
        return self.texts is not None or self.labels is not None

    @property
    def digest(self) -> str:
        arrays = self.codes, self.positions, self.labels, self.split, *(self.dated or ())
        return digest(array for array in arrays if array is not None)

    def within(self, low: int, high: int) -> Self:
        """Return all that is needed for the positions from `low` up to `high`."""
        own, dated = slice(*self.positions.searchsorted((low, high))), self.dated
        if dated is not None:
            some = slice(*dated[0].searchsorted((low, high)))
            dated = dated[0][some], dated[1][some], dated[2][some]
        labels, split = (None if array is None else array[own] for array in (self.labels, self.split))
        return replace(self, positions=self.positions[own], labels=labels, split=split, dated=dated)

    def of(self, rows: pa.Table) -> tuple[Array, Array | None, Verdicts | None]:
        """Return the labels, the split and the dated labels of some rows, as they were given."""
        positions = rows[POSITION].to_numpy()
        near = self.within(positions.min(initial=np.iinfo(np.int64).max), positions.max(initial=0) + 1)
        labels, split, verdicts = np.full(len(rows), -1, np.int8), None, None
        if near.labels is not None or near.split is not None:
            places = places_among(near.positions, positions)
            labels = labels if near.labels is None else np.append(near.labels, np.int8(-1))[places]
            split = None if near.split is None else np.append(near.split, np.int8(NONE))[places]
        if self.texts is not None:  # a row that a file of labels did not list has none of the texts
            places = pc.index_in(rows[LABEL + "text"], self.texts).fill_null(len(self.texts)).to_numpy()
            labels = np.append(self.codes, np.int8(-1))[places]
        if self.split_in_blocks:
            split = rows[SPLIT + "code"].to_numpy()
        if near.dated is not None:
            verdicts = verdicts_among(positions, *near.dated)
        return labels, split, verdicts

    def judged_before(self, moment: float) -> Array:
        """Return the positions of the rows that had a verdict by a moment. A label with no date was always there."""
        if self.dated is not None:
            return self.dated[0][self.dated[1] < moment]
        return self.positions[:0] if self.labels is None else self.positions[self.labels >= 0]

    def side_by_side(self, moments: Sequence[float], nodes: int) -> Self:
        """Return the dated labels of several moments of a graph of so many nodes, laid out as `SideBySide` does."""
        assert self.dated is not None
        (positions, times, codes), parts = self.dated, []
        for part, moment in enumerate(moments):
            known = times < moment
            parts.append((positions[known] + part * nodes, times[known] - moment, codes[known]))
        positions, times, codes = map(np.concatenate, zip(*parts, strict=True))
        return replace(self.within(0, 0), dated=(positions, times, codes))


def verdicts_among(positions: Array, about: Array, times: Array, codes: Array) -> Verdicts:
    """Return those of some verdicts that are `about` the rows at these positions."""
    rows = places_among(positions, about)
    theirs = rows < len(positions)
    return Verdicts.of(rows[theirs], times[theirs], codes[theirs])


def places_among(positions: Array, wanted: Array) -> Array:
    """Return the place of each wanted position among distinct `positions`, or their number if it is not there."""
    return np.asarray(
        pc.index_in(pa.array(wanted, pa.int64()), pa.array(positions, pa.int64())).fill_null(len(positions))
    )
