"""A network's output for copies of nodes, while their neighbours keep what they send.

A state depends on the neighbours' states alone, so one sweep settles it. A copy's result does not depend on the others.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from dist_cs.engine.partition import Arcs
from dist_cs.gnn import kernels
from dist_cs.gnn.forward import activate
from dist_cs.gnn.network import Array, Network
from dist_cs.gnn.vectors import Lanes, fma, lanes, load, store, zeros


def outputs(
    network: Network, inputs: Array, arcs: Sequence[Arcs], view: Array, messages: Sequence[Array], average: bool
) -> tuple[Array, Array]:
    """Return the copies' margins and states.

    In each relation, copy i has the arcs of row `view[i]`, and those end in the table of `messages`, which is P.
    """
    form, w, encoded = network.form, network.views, encode(network, inputs)
    x, masses = np.zeros((len(inputs), form.state), np.float32), np.empty((len(inputs), 1), np.float32)
    for r, (some, P) in enumerate(zip(arcs, messages, strict=True)):
        units = _affine(encoded, w["C"][r], w["b"][r])
        if form.smooth:
            kernels.exponentiate(units, units, 0, len(units), lanes(form.hidden))
        _pull(*some, view, P, units, masses, lanes(form.hidden), form.smooth, average)
        x = _affine(units, w["V"][r], x + masses * w["v"][r])
    return read_out(network, inputs, encoded, x), x


def encode(network: Network, inputs: Array) -> Array:
    """Return l: the encoder's units, or with no encoder the inputs."""
    form, w = network.form, network.views
    return activate(_affine(inputs, w["E"], w["e"]), form.smooth) if form.encoder else inputs


def read_out(network: Network, inputs: Array, encoded: Array, x: Array) -> Array:
    """Return the margins of rows with these states."""
    form, w = network.form, network.views
    units = activate(_affine(x, w["Gx"], _affine(encoded, w["Gl"], w["g"][None])), form.smooth)
    margins = (units * w["o"]).sum(axis=1) + w["o0"]
    return margins if form.offset is None else margins + inputs[:, form.offset]


def passed_on(network: Network, margins: Array, states: Array, with_states: bool) -> Array:
    """Return the columns that the next network reads."""
    if not with_states:
        return expit(margins)[:, None]
    return np.column_stack([margins - network.views["o0"], states])


def _affine(rows: Array, weights: Array, base: Array) -> Array:
    out = np.empty((len(rows), weights.shape[1]), np.float32)
    kernels.affine(rows, weights, base, out, 0, len(rows), lanes(weights.shape[1]))
    return out


@kernels.kernel
def _pull(
    starts: Array, ends: Array, weights: Array, view: Array, P: Array, Q: Array, masses: Array,
    lanes: Lanes, smooth: bool, average: bool,
) -> None:  # fmt: skip
    """Replace each row of Q by the hidden units that its arcs bring, and note those arcs' total share."""
    for copy in range(len(view)):
        q, summed, mass = load(Q, copy, lanes), zeros(Q, lanes), 0.0
        for arc in range(starts[view[copy]], starts[view[copy] + 1]):
            summed = fma(kernels.activate(load(P, ends[arc], lanes), q, smooth), weights[arc], summed)
            mass += weights[arc]
        scale = 1 / mass if average and mass > 0 else 1.0
        store(Q, copy, summed * scale)
        masses[copy, 0] = mass * scale
