"""Check the table methods' keywords before any work starts."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from dist_cs.errors import InputError

_LEAST = {"seed": 0, "workers": 1, "K": 1, "trees": 1, "atoms": 1}
_GRIDS = ("lam", "mu", "C", "width", "spread")
_CHOICES = {"preset": ("default", "paper"), "at": ("min", "mean", "max")}
_FOR_THE_LEARNER = {"seed", "K", "trees", "atoms", "alpha", *_GRIDS}


def checked_settings(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that were set and that a learner takes. A grid of one value may be given as that value."""
    checked = {name: _checked(name, value) for name, value in keywords.items()}
    return {name: value for name, value in checked.items() if name in _FOR_THE_LEARNER and value is not None}


def _checked(name: str, value: Any) -> Any:
    if name in _CHOICES and value not in _CHOICES[name]:
        raise InputError(f"{name}={value!r} is not one of {', '.join(_CHOICES[name])}.")
    if value is None and name != "seed":
        return None
    if name in _LEAST:
        if not _is(value, Integral) or value < _LEAST[name]:
            raise InputError(f"{name}={value!r} must be a whole number, {_LEAST[name]} or more.")
        return int(value)
    if name == "alpha" and not (_is(value, Real) and 0 < value < math.inf):
        raise InputError(f"alpha={value!r} must be a number above 0.")
    return _grid(name, value) if name in _GRIDS else value


def _grid(name: str, value: Any) -> tuple[float, ...]:
    values = list(value) if isinstance(value, list | tuple | range) or np.ndim(value) == 1 else [value]
    top = 1 if name == "spread" else math.inf
    if not values or not all(_is(one, Real) and (0 < one < top or (name == "mu" and one == 0)) for one in values):
        allowed = {"mu": "of 0 or more", "spread": "between 0 and 1"}.get(name, "above 0")
        raise InputError(f"{name}={value!r} must be a number {allowed}, or a list of such numbers to choose from.")
    return tuple(map(float, values))


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
