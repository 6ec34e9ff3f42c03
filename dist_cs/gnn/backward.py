"""The steps that workers run for Almeida-Pineda gradients.

With r the loss's gradient by the states through the readout alone, and J the Jacobian of a sweep at the fixed
point, the adjoint z solves z = r + J'z. It is found by sweeps against the arcs, so no history of states is kept.
The step that takes the gradient does the last of those sweeps itself, so that no table has to hold what it finds.
"""

from dataclasses import dataclass

import numpy as np

from dist_cs.engine.worker import Block, PartitionWorker
from dist_cs.gnn import kernels, penalty
from dist_cs.gnn.forward import INPUTS, current
from dist_cs.gnn.network import Array
from dist_cs.gnn.vectors import lanes


@dataclass
class _Begun:
    """A block's share of the gradient that does not go through the adjoint."""

    flat: Array
    rows: Array
    by_encoded: Array
    by_states: Array
    penalty_by_P: list[Array]

    def direct(self, block: Block, A: Array) -> Array:
        """Return the block's rows of r."""
        direct = np.zeros((block.high - block.low, self.by_states.shape[1]), self.by_states.dtype)
        direct[self.rows] = self.by_states
        for by_P, weights in zip(self.penalty_by_P, A, strict=False):
            direct += by_P @ weights.T
        return direct


@dataclass
class _Adjoint:
    z: Array
    G: list[Array]
    """z V', times each node's factor for its arcs."""
    begun: dict[int, _Begun]


def begin(worker: PartitionWorker, rows: Array, by_margin: Array, penalised: bool) -> None:
    """Go back through the readout, and start the adjoint at r."""
    run = current(worker)
    form, dtype, w = run.network.form, run.shared.dtype, run.w
    relations = range(form.relations)
    bases = {channel.relation: channel.base for channel in run.channels}
    adjoint = worker.memory["adjoint"] = _Adjoint(
        z=run.shared,
        # A relation's targets are its reverse's sources, so that table has the right boundary rows in memory already.
        G=[bases.get(channel.relation.reverse, channel.base) for channel in run.channels],
        begun={},
    )

    def work(block: Block) -> None:
        mine = block.among(rows)
        chosen, slopes = rows[mine], by_margin[mine].astype(dtype)
        flat = np.zeros(form.size, dtype)
        grads = form.views(flat)
        units = run.readout_units(chosen)
        by_units = slopes[:, None] * w["o"] * _slope(units, form.smooth)
        grads["o0"][:], grads["o"][:], grads["g"][:] = slopes.sum(), slopes @ units, by_units.sum(axis=0)
        grads["Gl"][:] = run.encoded_rows(chosen).T @ by_units
        grads["Gx"][:] = run.states(chosen).T @ by_units
        penalty_by_P = [penalty.source_gradient(worker, r, block, grads) for r in relations if penalised]
        begun = _Begun(flat, chosen - block.low, by_units @ w["Gl"].T, by_units @ w["Gx"].T, penalty_by_P)
        adjoint.begun[block.number], adjoint.z[block.rows] = begun, begun.direct(block, w["A"])

    worker.each_block(work)


def sweep(worker: PartitionWorker) -> list[tuple[float, float]]:
    """z <- r + J'z on every own row. Returns each block's norms of the change and of z."""
    z = worker.memory["adjoint"].z

    def update(block: Block) -> tuple[float, float]:
        new, _ = _swept(worker, block)
        return kernels.settle(new, z[block.rows], 0, len(new), lanes(new.shape[1]))

    _project(worker)
    return worker.each_block(update)


def _project(worker: PartitionWorker) -> None:
    """Fill each relation's G from z."""
    run, adjoint = current(worker), worker.memory["adjoint"]
    hidden = run.network.form.hidden
    V_back, nothing = np.ascontiguousarray(run.w["V"].transpose(0, 2, 1)), np.zeros((1, hidden), run.shared.dtype)

    def project(r: int, low: int, high: int) -> None:
        kernels.affine(adjoint.z, V_back[r], nothing, adjoint.G[r], low, high, lanes(hidden))
        kernels.scale_rows(run.channels[r].scale, adjoint.G[r], low, high, lanes(hidden))

    worker.each_stretch(project, [channel.relation.reverse for channel in run.channels])


def _swept(worker: PartitionWorker, block: Block) -> tuple[Array, list[Array]]:
    """Return the block's rows of r + J'z, and for each relation the gradient by its rows of P."""
    run, adjoint = current(worker), worker.memory["adjoint"]
    new, smooth = adjoint.begun[block.number].direct(block, run.w["A"]), run.network.form.smooth
    by_P = [channel.pulled_back(G, block, smooth) for channel, G in zip(run.channels, adjoint.G, strict=True)]
    for rows, A in zip(by_P, run.w["A"], strict=True):
        kernels.affine(rows, np.ascontiguousarray(A.T), new, new, 0, len(new), lanes(new.shape[1]))
    return new, by_P


def gradient(worker: PartitionWorker) -> list[Array]:
    """Sweep once more, and return each block's share of the gradient by the flat weights."""
    run, adjoint = current(worker), worker.memory["adjoint"]
    form, w = run.network.form, run.w

    def work(block: Block) -> Array:
        begun = adjoint.begun[block.number]
        grads = form.views(begun.flat)
        encoded, x, (z, by_each_P) = run.encoded_rows(block.rows), run.states(block.rows), _swept(worker, block)
        by_encoded = np.zeros((len(encoded), form.encoder), x.dtype)
        for r, channel in enumerate(run.channels):
            by_P, by_Q, pulled = by_each_P[r], channel.scratch(block), channel.scratch(block)
            kernels.pull_slopes(
                *channel.arcs, channel.scale, channel.P, channel.Q, adjoint.G[r], by_Q, pulled,
                block.low, block.high, lanes(form.hidden), form.smooth,
            )  # fmt: skip
            if begun.penalty_by_P:
                by_P = by_P + begun.penalty_by_P[r]
                by_Q += penalty.target_gradient(worker, r, block)
            grads["A"][r] += x.T @ by_P
            grads["B"][r] = encoded.T @ by_P
            grads["C"][r] = encoded.T @ by_Q
            grads["b"][r] = _column_sums(by_Q)
            grads["V"][r] += pulled.T @ z
            grads["v"][r] = worker.tables["mass"][block.rows, r] @ z
            if form.encoder:
                by_encoded += by_P @ w["B"][r].T
                by_encoded += by_Q @ w["C"][r].T
        if form.encoder:
            by_encoded[begun.rows] += begun.by_encoded
            by_encoded *= _slope(encoded, form.smooth, run.gain)
            grads["E"][:] = worker.tables[INPUTS][block.rows, : form.inputs].T @ by_encoded
            grads["e"][:] = _column_sums(by_encoded)
        return begun.flat

    _project(worker)
    return worker.each_block(work)


def _slope(outputs: Array, smooth: bool, gain: float = 1.0) -> Array:
    """The derivative of gain * act, from its outputs. Where dropout zeroed an output, it is zero."""
    if not smooth:
        return (outputs > 0) * outputs.dtype.type(gain)
    slope = gain - outputs * outputs / gain
    return slope if gain == 1 else slope * (outputs != 0)


def _column_sums(table: Array) -> Array:
    return np.ones(len(table), table.dtype) @ table  # several times faster than sum(axis=0)
