"""Split a state into strict JSON and a list of arrays, and join the two again.

What JSON cannot hold becomes an object with one key: `{"$array": 3}` or `{"$float": "inf"}`. A dict of the state
that could be mistaken for one of these is wrapped in `{"$dict": ...}`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_TAGS = ({"$array"}, {"$float"}, {"$dict"})


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """The JSON form of `value`. Its arrays are appended to `arrays`."""
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            raise TypeError(f"An array of dtype {value.dtype} cannot be saved without pickle. Store it as a list.")
        arrays.append(value)
        return {"$array": len(arrays) - 1}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [encode(item, arrays) for item in value]
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise TypeError(f"The keys of a state must be text, not {list(value)!r}.")
        encoded = {key: encode(item, arrays) for key, item in value.items()}
        return {"$dict": encoded} if set(encoded) in _TAGS else encoded
    raise TypeError(f"A state holds JSON values and NumPy arrays, not {type(value).__name__}.")


def decode(value: Any, arrays: Sequence[np.ndarray]) -> Any:
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if set(value) == {"$array"}:
        return arrays[value["$array"]]
    if set(value) == {"$float"}:
        return float(value["$float"])
    if set(value) == {"$dict"}:
        value = value["$dict"]
    return {key: decode(item, arrays) for key, item in value.items()}
