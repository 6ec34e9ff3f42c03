"""A network's form and weights.

With l a node's inputs (after the encoder, if there is one) and x its state, for each relation r:

    x[n] = sum over r, and over arcs u -> n of r, of  share * (act(x[u] A + l[u] B + l[n] C + b) V + v)
    margin[n] = act(x[n] Gx + l[n] Gl + g) o + o0

An arc's share is its weight, divided by the node's total when arcs are averaged.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_BIASES = ("e", "b", "v", "g", "o0")


@dataclass(frozen=True)
class Form:
    inputs: int
    """The network reads this many leading columns of the workers' input table."""
    relations: int
    """How many of the partitions' relations it reads. With none it reads no arcs."""
    encoder: int
    """0: the inputs are used as they are."""
    hidden: int
    state: int
    readout: int
    activation: str
    offset: int | None = None
    """An input column that is added to the margin, so that the network learns a correction to it."""

    @property
    def smooth(self) -> bool:
        return self.activation == "tanh"

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        width, r = self.encoder or self.inputs, self.relations
        return {
            "E": (self.inputs, self.encoder),
            "e": (1, self.encoder),
            "A": (r, self.state, self.hidden),
            "B": (r, width, self.hidden),
            "C": (r, width, self.hidden),
            "b": (r, 1, self.hidden),
            "V": (r, self.hidden, self.state),
            "v": (r, self.state),
            "Gx": (self.state, self.readout),
            "Gl": (width, self.readout),
            "g": (self.readout,),
            "o": (self.readout,),
            "o0": (1,),
        }

    @property
    def size(self) -> int:
        return sum(map(prod, self.shapes.values()))

    def views(self, flat: Array) -> dict[str, Array]:
        """The named weights, or gradients, inside one flat vector."""
        views, start = {}, 0
        for name, shape in self.shapes.items():
            views[name] = flat[start : start + prod(shape)].reshape(shape)
            start += prod(shape)
        return views


@dataclass(frozen=True)
class Network:
    form: Form
    weights: Array
    """Flat. Its type is the type of every table computed from it."""

    @cached_property
    def views(self) -> dict[str, Array]:
        return self.form.views(np.require(self.weights, requirements="W"))


def small_weights(form: Form, rng: np.random.Generator) -> Array:
    """The start that Scarselli's toolbox uses."""
    return rng.uniform(-0.01, 0.01, form.size)


def scaled_weights(form: Form, rng: np.random.Generator, base_margin: float) -> Array:
    """Each layer keeps the scale of its input, and the first scores are near the base rate, or the offset."""
    flat = np.zeros(form.size)
    views = form.views(flat)
    for name, view in views.items():
        if name not in _BIASES and view.size:
            fan_in = view.shape[-2] if view.ndim > 1 else 100 * view.size
            view[...] = rng.normal(0, fan_in**-0.5, view.shape)
    views["o0"][:] = base_margin
    return flat


def lipschitz_bound(form: Form, weights: Array) -> float:
    """When arcs are averaged, a sweep shrinks max_n |x[n] - y[n]| by at least this factor, on any graph."""
    if not form.relations:
        return 0.0
    views = form.views(weights)
    spread = np.linalg.norm([np.linalg.norm(A, 2) for A in views["A"]])
    return float(spread * np.linalg.norm(views["V"].reshape(-1, form.state), 2))


def enforce_bound(form: Form, weights: Array, bound: float) -> None:
    """Move to the nearest weights with |V| <= 1 and |A_r| <= bound / sqrt(relations).

    That set is convex, so an average of weights inside it stays inside.
    """
    if form.relations:
        views = form.views(weights)
        _clip_singular_values(views["V"].reshape(-1, form.state), 1.0)
        for A in views["A"]:
            _clip_singular_values(A, bound / form.relations**0.5)


def _clip_singular_values(matrix: Array, most: float) -> None:
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    if values[0] > most:
        matrix[...] = (left * np.minimum(values, most)) @ right
