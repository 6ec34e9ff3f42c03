"""What `FeatureEncoder.transform` gives, to the bit, for rows that come as plain numbers. It takes one call."""

from collections.abc import Mapping, Sequence

import numpy as np

from dist_cs.compiling import compiled
from dist_cs.features.curves import at_extremes, slopes_of
from dist_cs.features.encoding import FARTHEST, Categories, FeatureEncoder, category_key, number_in
from dist_cs.features.kernel.code import Array

_CURVE, _Z_SCORE, _GAP, _INDICATOR = range(4)


class CategoryCodes:
    """Numbers a column's categories as its encoder does. After the common ones come all others, and then the gaps."""

    def __init__(self, column: Categories) -> None:
        places = list(enumerate(column.values))[::-1]
        self._texts = {value: place for place, value in places}
        self._numbers = {number_in(value): place for place, value in places}

    def __call__(self, value: str | float | None) -> int:
        if value is None:
            return len(self._texts) + 1
        if isinstance(value, str):
            return self._texts.get(category_key(value), len(self._texts))
        return self._numbers.get(value, len(self._texts))


class RowEncoder:
    """The outputs of some encoders side by side. Each comes with the place of each of its columns in a row."""

    def __init__(self, encoders: Sequence[tuple[FeatureEncoder, Mapping[str, int]]], kept: Array | None = None) -> None:
        outputs, numbers, curves, first = [], [], [np.empty((3, 0))], 0
        for column, place in ((one, places[one.name]) for encoder, places in encoders for one in encoder.columns):
            if isinstance(column, Categories):
                outputs += [(_INDICATOR, place, slot, 0) for slot in column.slots]
                numbers += list(column.levels)
                continue
            if column.varies:
                outputs.append((_CURVE if len(column.knots) else _Z_SCORE, place, first, len(column.knots)))
                numbers.append(np.array([column.centre, column.scale]))
            if len(column.knots):
                curves.append(np.stack([column.knots, column.scores, slopes_of(column.knots, column.scores)]))
                first += len(column.knots)
            if len(column.gap):
                outputs.append((_GAP, place, 0, 0))
                numbers.append(column.gap)
        chosen = slice(None) if kept is None else kept
        self._outputs, self._numbers = np.array(outputs, np.uint32)[chosen], np.array(numbers)[chosen]
        self._curves = np.ascontiguousarray(np.concatenate(curves, axis=1))
        self.places: Array = self._outputs[:, 1].astype(np.intp)
        """For each output, the place in a row that it is made from."""

    def __call__(self, own: Array, more: Array) -> Array:
        """Encode rows whose first numbers are in the rows of `own`, and whose others are in the columns of `more`."""
        out = np.empty((len(own), len(self._outputs)), np.float32)
        _encode(own, more, self._outputs, self._numbers, self._curves, out)
        return out


@compiled(nogil=True, error_model="numpy")
def _encode(own: Array, more: Array, outputs: Array, numbers: Array, curves: Array, out: Array) -> None:
    values, lefts = np.empty(len(own)), np.empty(len(own), np.uint32)
    knots, scores, slopes = curves[0], curves[1], curves[2]
    for output in range(len(outputs)):
        kind, place, first, count = outputs[output, 0], outputs[output, 1], outputs[output, 2], outputs[output, 3]
        for row in range(len(own)):
            values[row] = own[row, place] if place < own.shape[1] else more[place - own.shape[1], row]
            lefts[row] = first
        span = np.int64(count)
        while span > 1:  # as in `interpolated`
            half = np.uint32(span // 2)
            for row in range(len(own)):
                lefts[row] += half * np.uint32(knots[lefts[row] + half] <= values[row])
            span -= span // 2
        for row in range(len(own)):
            value, left = values[row], lefts[row]
            if kind >= _GAP:
                score = numbers[output, int(np.isnan(value) if kind == _GAP else value == first)]
            elif np.isnan(value):
                score = 0.0
            elif kind == _CURVE:
                score = slopes[left] * (min(max(value, knots[first]), knots[first + count - 1]) - knots[left])
                score += scores[left]
                if not np.isfinite(score):
                    score = at_extremes(value, left, first + count - 1, knots, scores, slopes[left])
            else:
                centre, scale = numbers[output, 0], numbers[output, 1]
                score = (
                    (value - centre) / scale if np.isfinite(value - centre) else (value / 2 - centre / 2) / scale * 2
                )
                score = min(max(score, -FARTHEST), FARTHEST)
            out[row, output] = score
