"""The steps that workers run to find a network's states and read its scores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import expit

from dist_cs.engine.partition import Arcs
from dist_cs.engine.wiring import Relation
from dist_cs.engine.worker import KEPT, Block, PartitionWorker
from dist_cs.gnn import kernels
from dist_cs.gnn.network import Array, Network
from dist_cs.gnn.vectors import HALF, lanes

INPUTS = KEPT + "inputs"
SCRATCH = "gnn/"
"""The prefix of every table that can be computed again."""
ENCODED = SCRATCH + "encoded"
SHARED = SCRATCH + "shared"

_MOST_ROWS_WITH_TERMS = 2**17


def relation_table(name: str, relation: int) -> str:
    return f"{SCRATCH}{name}{relation}"


class Channel(NamedTuple):
    """One relation, with its arcs and the tables that the current network fills for it."""

    relation: Relation
    arcs: Arcs
    """Into each own row."""
    reverse: Arcs
    """Out of each own row."""
    scale: Array
    base: Array
    """l B: the part of P that no sweep changes. The adjoint reuses the table."""
    P: Array
    Q: Array

    def scratch(self, block: Block) -> Array:
        """Return a buffer for the hidden units of the block's rows, in full precision."""
        return np.empty((block.high - block.low, self.P.shape[1]), self.scale.dtype)

    def pulled(self, Q: Array, block: Block, smooth: bool) -> Array:
        """Return the mean or the sum of the hidden units of the arcs into the block's rows, which have this Q."""
        (starts, ends, weights), low = self.arcs, block.low
        out = self.scratch(block)
        kernels.pull(
            starts[low:], ends, weights, self.scale[low:], self.P, Q, out,
            0, len(out), lanes(out.shape[1]), smooth,
        )  # fmt: skip
        return out

    def pulled_back(self, G: Array, block: Block, smooth: bool) -> Array:
        """Return the gradient by the block's rows of P, given that by every row's pulled units."""
        (starts, ends, weights), low = self.reverse, block.low
        out = self.scratch(block)
        kernels.pull_back(
            starts[low:], ends, weights, self.P[low:], self.Q, G, out, 0, len(out), lanes(out.shape[1]), smooth
        )
        return out


class Dropout(NamedTuple):
    rate: float
    seed: tuple[int, ...]


@dataclass
class Pass:
    """What a worker holds of the network that it was last given."""

    network: Network
    w: dict[str, Array]
    encoded: Array
    """The table whose leading columns are l: the encoder's units, or with no encoder the inputs."""
    gain: float
    """What dropout multiplied the surviving units by."""
    channels: list[Channel]
    x: Array
    """The own states, in the table of this solve's slot."""
    shared: Array
    """The states again, with the boundary's. The adjoint reuses the table."""
    margins: Array | None = None
    """Of the own rows. A solve in order of time leaves these."""
    keeps_terms: bool = True
    """Whether the channels' `base` and `Q` are filled. If not, each sweep computes them again, to the same bits."""

    def encoded_rows(self, rows: slice | Array) -> Array:
        return _widened(self.encoded[rows])[:, : len(self.w["Gl"])]

    def states(self, rows: slice | Array) -> Array:
        return _widened(self.x[rows])

    def source_terms(self, r: int, low: int, out: Array) -> None:
        """Fill `out` with l B of the rows from `low` on."""
        nothing, rows = np.zeros((1, out.shape[1]), self.shared.dtype), self._encoded_from(low, len(out))
        kernels.affine(rows, self.w["B"][r], nothing, out, 0, len(out), lanes(out.shape[1]))

    def target_terms(self, r: int, low: int, out: Array) -> None:
        """Fill `out` with Q of the rows from `low` on."""
        units, rows = lanes(out.shape[1]), self._encoded_from(low, len(out))
        kernels.affine(rows, self.w["C"][r], self.w["b"][r], out, 0, len(out), units)
        if self.network.form.smooth:
            kernels.exponentiate(out, out, 0, len(out), units)

    def _encoded_from(self, low: int, count: int) -> Array:
        return _widened(self.encoded[low : low + count])

    def readout_units(self, rows: slice | Array) -> Array:
        units = self.encoded_rows(rows) @ self.w["Gl"] + self.w["g"]
        if self.channels:
            units += self.states(rows) @ self.w["Gx"]
        return activate(units, self.network.form.smooth)


def _widened(rows: Array) -> Array:
    if rows.dtype != HALF:
        return rows
    wide = np.empty(rows.shape, np.float32)
    kernels.convert(rows, wide, lanes(rows.shape[1]))
    return wide


def current(worker: PartitionWorker) -> Pass:
    return worker.memory["pass"]


def activate(values: Array, smooth: bool) -> Array:
    """In place."""
    return np.tanh(values, out=values) if smooth else np.maximum(values, 0, out=values)


def install(worker: PartitionWorker, width: int, relations: int, average: bool, dtype: DTypeLike) -> None:
    """Make the input table, and each node's factor for its arcs (`scale`) and their total share (`mass`)."""
    if INPUTS not in worker.tables or worker.tables[INPUTS].shape[1] < width:
        worker.table(INPUTS, width, dtype)
    own = worker.partition.own
    mass = worker.table("mass", relations, dtype)
    for r, relation in enumerate(worker.partition.relations[:relations]):
        arcs = worker.partition.arcs(relation)
        weight = np.concatenate([arcs.degrees(block.low, block.high)[1] for block in worker.blocks])
        scale = 1 / np.where(weight > 0, weight, 1) if average else np.ones(own)
        worker.table(f"scale{r}", 1, dtype, boundary=True)[:own, 0] = scale
        mass[:, r] = weight * scale


def release(worker: PartitionWorker) -> None:
    """Free the scratch tables, and what the last solve and its gradient hold of them."""
    worker.drop(SCRATCH)
    for name in ("pass", "adjoint"):
        worker.memory.pop(name, None)


def set_inputs(worker: PartitionWorker, rows: Array, column: int, values: Array) -> None:
    worker.tables[INPUTS][rows, column : column + values.shape[1]] = values


def start(
    worker: PartitionWorker, network: Network, slot: str, cold: bool, dropout: Dropout | None, half: bool
) -> None:
    """Take up a network and encode the own rows. States are kept per `slot`, to start the next solve from.

    With `half`, all tables but the shared one are rounded. A row's owner and its other readers round it alike.
    """
    form, dtype = network.form, network.weights.dtype
    w = form.views(network.weights.copy())
    inputs, held_as = worker.tables[INPUTS], HALF if half else dtype
    encoded = worker.table(ENCODED, form.encoder, held_as, boundary=True) if form.encoder else inputs
    channels = [
        Channel(
            relation,
            worker.partition.arcs(relation),
            worker.partition.arcs(relation.reverse),
            worker.tables[f"scale{r}"],
            **{
                name: worker.table(relation_table(name, r), form.hidden, held_as, boundary=True)
                for name in ("base", "P", "Q")
            },
        )
        for r, relation in enumerate(worker.partition.relations[: form.relations])
    ]
    shared = worker.table(SHARED, form.state, dtype, boundary=True)
    x = worker.table(f"{SCRATCH}states/{slot}", form.state, held_as)
    gain = 1 / (1 - dropout.rate) if dropout else 1.0
    worker.memory["pass"] = Pass(network, w, encoded, gain, channels, x, shared)

    def work(block: Block) -> None:
        if cold:
            x[block.rows] = 0
        kernels.convert(x[block.rows], shared[block.rows], lanes(form.state))
        if form.encoder:
            units = np.empty((block.high - block.low, form.encoder), dtype)
            kernels.affine(inputs[block.rows], w["E"], w["e"], units, 0, len(units), lanes(form.encoder))
            activate(units, form.smooth)
            if dropout:
                draws = np.random.PCG64([*dropout.seed, block.number]).random_raw(units.size // 8 + 1)
                kernels.drop(units.ravel(), draws.view(np.uint8), dropout.rate * 256, gain)
            kernels.convert(units, encoded[block.rows], lanes(form.encoder))

    worker.each_block(work)


def prepare(worker: PartitionWorker, both_ways: bool) -> None:
    """Compute the terms that no sweep changes, for every row whose l is here. Q's boundary needs `both_ways`.

    In full precision they would be most of a worker's memory, so a large one that only scores does without them.
    """
    run = current(worker)
    if run.network.form.encoder and run.encoded.dtype != HALF and not both_ways:
        run.keeps_terms = worker.partition.rows <= _MOST_ROWS_WITH_TERMS
    if not run.keeps_terms:
        return

    def at_source(r: int, low: int, high: int) -> None:
        if low < len(run.encoded):
            run.source_terms(r, low, run.channels[r].base[low:high])

    def at_target(r: int, low: int, high: int) -> None:
        if low < (len(run.encoded) if both_ways else worker.partition.own):
            run.target_terms(r, low, run.channels[r].Q[low:high])

    worker.each_stretch(at_source, [channel.relation for channel in run.channels])
    worker.each_stretch(at_target, [channel.relation.reverse for channel in run.channels])


def sweep(worker: PartitionWorker) -> list[tuple[float, float]]:
    """Update every own state at once. Returns each block's norms of the change and of the state."""
    run = current(worker)
    form = run.network.form
    units, state = lanes(form.hidden), lanes(form.state)
    no_state = np.zeros((1, form.state), run.shared.dtype)

    def project(r: int, low: int, high: int) -> None:
        P, base = run.channels[r].P, run.channels[r].base
        if not run.keeps_terms:
            base = P
            run.source_terms(r, low, base[low:high])
        kernels.affine(run.shared, run.w["A"][r], base, P, low, high, units)
        if form.smooth:
            kernels.exponentiate(P, P, low, high, units)

    def update(block: Block) -> tuple[float, float]:
        x = np.empty((block.high - block.low, form.state), run.shared.dtype)
        kernels.affine(worker.tables["mass"][block.rows], run.w["v"], no_state, x, 0, len(x), state)
        for r, channel in enumerate(run.channels):
            Q = channel.Q[block.rows]
            if not run.keeps_terms:
                Q = channel.scratch(block)
                run.target_terms(r, block.low, Q)
            kernels.affine(channel.pulled(Q, block, form.smooth), run.w["V"][r], x, x, 0, len(x), state)
        kernels.convert(x, run.x[block.rows], state)
        return kernels.settle(x, run.shared[block.rows], 0, len(x), state)

    worker.each_stretch(project, [channel.relation for channel in run.channels])
    return worker.each_block(update)


def margins(worker: PartitionWorker, rows: Array) -> list[Array]:
    return worker.each_block(lambda block: _margins(worker, rows[block.among(rows)]))


def keep_margins(worker: PartitionWorker, name: str) -> None:
    """Leave the margin of every own row in a table."""
    table = worker.table(name, 1, np.float64)

    def work(block: Block) -> None:
        table[block.rows, 0] = _margins(worker, np.arange(block.low, block.high))

    worker.each_block(work)


def pass_on(worker: PartitionWorker, column: int, with_states: bool) -> None:
    """Write the network's output into the inputs: its centred margin and its state, or else its probability alone."""
    run, inputs = current(worker), worker.tables[INPUTS]
    if (missing := column + 1 + with_states * run.x.shape[1] - inputs.shape[1]) > 0:  # few fits come this far
        inputs = worker.tables[INPUTS] = np.pad(inputs, ((0, 0), (0, missing)))

    def work(block: Block) -> None:
        scores = _margins(worker, block.rows)
        inputs[block.rows, column] = scores - run.w["o0"] if with_states else expit(scores)
        if with_states:
            inputs[block.rows, column + 1 : column + 1 + run.x.shape[1]] = run.states(block.rows)

    worker.each_block(work)


def _margins(worker: PartitionWorker, rows: slice | Array) -> Array:
    run = current(worker)
    if run.margins is not None:
        return run.margins[rows]
    scores = run.readout_units(rows) @ run.w["o"] + run.w["o0"]
    offset = run.network.form.offset
    return scores if offset is None else scores + worker.tables[INPUTS][rows, offset]
