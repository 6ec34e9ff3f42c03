"""The user's columns as a matrix of scaled numbers, by rules that are learned once and stored in the model."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from dist_cs.errors import InputError
from dist_cs.features.calendar import CALENDAR
from dist_cs.features.curves import interpolated
from dist_cs.messages import listed, shown
from dist_cs.read import limits
from dist_cs.read.columns import is_text
from dist_cs.read.names import fold, match

Scaling = Literal["quantile", "standard"]
Floats = NDArray[np.float64]

SAMPLE = 100_000  # rows from which the quantiles are taken
KNOTS = 129
TAIL = 1e-3  # ranks are squeezed into [TAIL, 1 - TAIL], which bounds the scores and keeps their order
PEAK = 3.5  # unit variance would put a one-in-a-thousand flag at 32, so scaling stops at this size
FARTHEST = 1e6  # z-scores of later data are cut here, to stay finite in float32
BATCH = 65_536  # rows encoded at a time, so that temporaries stay small


@dataclass(frozen=True)
class Numbers:
    """A numeric column: a rising curve through knots, or a z-score where there are none."""

    kind: ClassVar[str] = "numbers"
    name: str
    knots: Floats
    scores: Floats
    centre: float
    scale: float
    gap: Floats  # what the gap indicator shows for a value and for a gap; empty if training had no gaps

    @property
    def varies(self) -> bool:
        return self.scale > 0

    @property
    def names(self) -> list[str]:
        names = [self.name] if self.varies else []
        return [*names, f"{self.name} is missing"] if len(self.gap) else names

    @classmethod
    def fit(cls, name: str, column: pa.ChunkedArray, scaling: Scaling) -> Numbers:
        values = _floats(name, column)
        missing = np.isnan(values)
        gap = _indicator(missing.mean()) if 0 < missing.sum() < len(values) else np.empty(0)
        values = values[~missing] if missing.any() else values
        none = np.empty(0)
        if not len(values) or values.min() == values.max():
            return cls(name, none, none, 0.0, 0.0, gap)
        if scaling == "standard":
            return cls(name, none, none, *_moments(values), gap)
        return cls(name, *_normal_scores(values), 0.0, 1.0, gap)

    def encode(self, column: pa.ChunkedArray, out: NDArray[np.float32]) -> None:
        values = _floats(self.name, column)
        missing = np.isnan(values)
        if self.varies:
            if len(self.knots):
                out[0] = interpolated(values, self.knots, self.scores)
            else:
                out[0] = _z_scores(values, self.centre, self.scale)
            out[0, missing] = 0
        if len(self.gap):
            out[-1] = self.gap[missing.astype(np.intp)]


@dataclass(frozen=True)
class Categories:
    """A text column: an indicator for each common value, one for all other values and one for gaps."""

    kind: ClassVar[str] = "categories"
    name: str
    values: list[str]
    slots: NDArray[np.int64]  # the indicators that varied in training; after the values come "other" and "gap"
    levels: Floats  # per indicator, what it shows when off and when on

    @property
    def names(self) -> list[str]:
        names = [f"{self.name}={value}" for value in self.values]
        names += [f"{self.name} is rare", f"{self.name} is missing"]
        return [names[slot] for slot in self.slots]

    @classmethod
    def fit(cls, name: str, column: pa.ChunkedArray) -> Categories:
        counts = pa.Table.from_struct_array(pc.value_counts(folded(column).drop_null()))
        common = counts.filter(pc.field("counts") > 1).sort_by([("counts", "descending"), ("values", "ascending")])
        common = common.slice(0, limits.INDICATORS)
        sizes = common["counts"].to_pylist()
        sizes += [len(column) - column.null_count - sum(sizes), column.null_count]
        slots = [slot for slot, size in enumerate(sizes) if 0 < size < len(column)]
        if len(slots) == 2:  # each is the other's mirror image
            slots = slots[1:]
        levels = np.array([_indicator(sizes[slot] / len(column)) for slot in slots]).reshape(-1, 2)
        return cls(name, common["values"].to_pylist(), np.array(slots, np.int64), levels)

    def encode(self, column: pa.ChunkedArray, out: NDArray[np.float32]) -> None:
        if is_text(column):
            found = pc.index_in(folded(column), pa.array(self.values, pa.string()))
        else:  # later data in which every category happens to look like a number
            kind = column.type if pa.types.is_floating(column.type) else pa.float64()
            numbers = pa.array([number_in(value) for value in self.values], kind)
            found = pc.index_in(column.cast(kind, safe=False), numbers, skip_nulls=True)
        codes = np.where(column.is_null(nan_is_null=True), len(self.values) + 1, found.fill_null(len(self.values)))
        out[:] = np.where(codes == self.slots[:, None], self.levels[:, 1:], self.levels[:, :1])


@dataclass(eq=False)
class FeatureEncoder:
    """Scales numbers, marks gaps and spreads categories over indicators. It never sees a label.

    A row's output depends only on that row and the fitted state, so a table may be encoded in any batches.
    Columns that were constant in training give no output, and later tables need not have them.
    """

    columns: list[Numbers | Categories]

    def __post_init__(self) -> None:
        self.columns = [column for column in self.columns if column.names]
        #: A readable name for each output column.
        self.names = [name for column in self.columns for name in column.names]
        #: For each output column, the user's column that it came from.
        self.sources = [column.name for column in self.columns for _ in column.names]
        #: For each of the user's columns that is used, whether it holds categories.
        self.is_text = {column.name: isinstance(column, Categories) for column in self.columns}

    @classmethod
    def fit(cls, features: pa.Table, scaling: Scaling = "quantile") -> FeatureEncoder:
        """Learn the rules: "quantile" maps each number to the normal score of its rank, "standard" to its z-score."""
        if scaling not in ("quantile", "standard"):
            raise InputError(f'scaling must be "quantile" or "standard", not {scaling!r}.')
        encoder = cls(
            [
                Categories.fit(name, column) if is_text(column) else Numbers.fit(name, column, scaling)
                for name, column in zip(features.column_names, features.columns, strict=True)
            ]
        )
        if len(encoder.names) > limits.ENCODED:
            raise InputError(
                f"With an indicator for each category there are {len(encoder.names):,} features, and the limit is "
                f"{limits.ENCODED:,}. Leave out some text columns with --drop."
            )
        return encoder

    def among(self, sources: Collection[str]) -> FeatureEncoder:
        """Return the encoder of these columns alone."""
        return FeatureEncoder([column for column in self.columns if column.name in sources])

    def check(self, features: pa.Table, source: str = "The data") -> None:
        """Refuse a file's columns unless each that is used is there and of its kind. The calendar is made later."""
        made = [name for name in CALENDAR if match(name, features.column_names) is None]
        FeatureEncoder([column for column in self.columns if column.name not in made])._inputs(features, source)

    def _inputs(self, features: pa.Table, source: str = "The data") -> list[pa.ChunkedArray]:
        """Return the columns that are used, in training's order, having checked that each is there and of its kind."""
        columns = dict(zip(features.column_names, features.columns, strict=True))
        found = {name: match(name, columns) for name in self.is_text}
        if missing := [name for name, there in found.items() if there is None]:
            raise InputError(
                f"{source} lacks the model's feature {listed(missing)}. Add the column; it may be blank where the "
                "value is not known."
            )
        inputs = [columns[there] for there in found.values()]
        for (name, text), column in zip(self.is_text.items(), inputs, strict=True):
            if not text and is_text(column) and column.null_count < len(column):
                words = (value for value in column.drop_null().unique().to_pylist() if number_in(value) is None)
                if (word := next(words, None)) is not None:
                    raise InputError(
                        f'{source} has {shown(word)} in column "{name}", where the model was fitted on numbers. '
                        "Correct it or leave it blank."
                    )
        return inputs

    def transform(self, features: pa.Table) -> NDArray[np.float32]:
        """Encode a table whose columns are matched by name. Columns unknown to training are ignored."""
        inputs = self._inputs(features)
        out = np.empty((features.num_rows, len(self.names)), np.float32)
        edges = np.cumsum([0] + [len(column.names) for column in self.columns])
        for start in range(0, len(out), BATCH):
            rows = out[start : start + BATCH]
            # Lines whose length is a power of two would all share one place in the cache while they are transposed.
            block = np.empty((len(self.names), len(rows) + 16), np.float32)[:, : len(rows)]
            for column, values, first, last in zip(self.columns, inputs, edges, edges[1:], strict=False):
                column.encode(values.slice(start, BATCH), block[first:last])
            rows[:] = block.T
        return out


def _moments(values: Floats) -> tuple[float, float]:
    """Return the mean and a finite, positive standard deviation of values that are not all equal."""
    size = float(np.abs(values).max())  # squares of very large values would overflow, and of very small ones vanish
    shrunk = values / size
    return float(shrunk.mean()) * size, min(max(float(shrunk.std()) * size, math.ulp(0.0)), sys.float_info.max)


def _z_scores(values: Floats, centre: float, scale: float) -> Floats:
    with np.errstate(over="ignore"):
        distances = values - centre
        scores = distances / scale
        if (far := np.isinf(distances)).any():  # half of the distance between two finite numbers is finite
            scores[far] = (values[far] / 2 - centre / 2) / scale * 2
    return np.clip(scores, -FARTHEST, FARTHEST)


def _normal_scores(values: Floats) -> tuple[Floats, Floats]:
    """Return knots and their scores. Ties share the middle of their ranks, so they and flags stay moderate."""
    sample = values[:: math.ceil(len(values) / SAMPLE)]
    if len(sample) < len(values):  # the stride may have missed every row of a rare flag
        sample = np.append(sample, [values.min(), values.max()])
    knots, counts = np.unique(sample, return_counts=True)
    below = np.cumsum(counts)
    scores = ndtri(TAIL + (1 - 2 * TAIL) * (below - counts / 2) / len(sample))
    scores -= np.average(scores, weights=counts)
    scores /= max(np.sqrt(np.average(scores**2, weights=counts)), np.abs(scores).max() / PEAK)
    if len(knots) > KNOTS:
        ranks = ndtr(np.linspace(ndtri(TAIL), -ndtri(TAIL), KNOTS)) * len(sample)
        kept = np.searchsorted(below, ranks)
        tied = kept[counts[kept] * KNOTS > len(sample)]  # the curve jumps on both sides of a common value
        kept = np.unique(np.concatenate([[0, len(knots) - 1], kept, tied - 1, tied + 1]).clip(0, len(knots) - 1))
        knots, scores = knots[kept], scores[kept]
    return knots, scores


def _indicator(share: float) -> Floats:
    """Return what a flag that is on in this share of rows shows when off and when on."""
    centred = np.array([-share, 1 - share])
    return centred / max(np.sqrt(share * (1 - share)), np.abs(centred).max() / PEAK)


def folded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return one spelling for each category, so that UK is uk and 2.0 is 2."""
    values = column.unique()
    spelt = pa.array([value and category_key(value) for value in values.to_pylist()], pa.string())
    return spelt.take(pc.index_in(column, values))


def category_key(text: str) -> str:
    text = fold(text)
    return text[:-2] if text.endswith(".0") and re.fullmatch(r"-?[0-9]+", text[:-2]) else text


def number_in(text: str) -> float | None:
    try:
        return pa.scalar(text).cast(pa.float64()).as_py()
    except pa.ArrowInvalid:
        return None


def _floats(name: str, column: pa.ChunkedArray) -> Floats:
    values = column.cast(pa.float64(), safe=False).to_numpy()
    if np.isinf(values).any():
        raise InputError(f'Column "{name}" holds an infinite value. Replace it with a number or leave it blank.')
    return values
