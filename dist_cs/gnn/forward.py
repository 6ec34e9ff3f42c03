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

    def pulled(self, block: Block, smooth: bool) -> Array:
        """Return the mean or the sum of the hidden units of the arcs into the block's rows."""
        (starts, ends, weights), low = self.arcs, block.low
        out = self.scratch(block)
        kernels.pull(
            starts[low:], ends, weights, self.scale[low:], self.P, self.Q[low:], out,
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


class Notes:
    """For each channel, the units that the last sweep found for the own rows. The gradient needs them again."""

    def __init__(self, worker: PartitionWorker, name: str, channels: list[Channel]) -> None:
        self._channels = channels
        self._tables = [
            worker.table(relation_table(name, r), channel.P.shape[1], channel.P.dtype)
            for r, channel in enumerate(channels)
        ]

    def write(self, r: int, block: Block, units: Array) -> None:
        kernels.convert(units, self._tables[r][block.rows], lanes(units.shape[1]))

    def read(self, r: int, block: Block) -> Array:
        units = self._channels[r].scratch(block)
        kernels.convert(self._tables[r][block.rows], units, lanes(units.shape[1]))
        return units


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
    pulled: Notes | None = None
    """Only a solve that a gradient may follow takes these."""
    margins: Array | None = None
    """Of the own rows. A solve in order of time leaves these."""

    def encoded_rows(self, rows: slice | Array) -> Array:
        return self.encoded[rows, : len(self.w["Gl"])]

    def readout_units(self, rows: slice | Array) -> Array:
        units = self.encoded_rows(rows) @ self.w["Gl"] + self.w["g"]
        if self.channels:
            units += self.x[rows] @ self.w["Gx"]
        return activate(units, self.network.form.smooth)


def current(worker: PartitionWorker) -> Pass:
    return worker.memory["pass"]


def activate(values: Array, smooth: bool) -> Array:
    """In place."""
    return np.tanh(values, out=values) if smooth else np.maximum(values, 0, out=values)


def install(worker: PartitionWorker, width: int, relations: int, average: bool, dtype: DTypeLike) -> None:
    """Make the input table, and each node's factor for its arcs (`scale`) and their total share (`mass`)."""
    worker.table(INPUTS, width, dtype)
    own = worker.partition.own
    mass = worker.table("mass", relations, dtype)
    for r, relation in enumerate(worker.partition.relations[:relations]):
        arcs = worker.partition.arcs(relation)
        weight = np.bincount(np.repeat(np.arange(own), np.diff(arcs.starts)), arcs.weights, own)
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

    With `half`, the channels' tables are rounded. A row is rounded alike by its owner and by every other reader.
    """
    form, dtype = network.form, network.weights.dtype
    w = form.views(network.weights.copy())
    inputs = worker.tables[INPUTS]
    encoded = worker.table(ENCODED, form.encoder, dtype, boundary=True) if form.encoder else inputs
    channels = [
        Channel(
            relation,
            worker.partition.arcs(relation),
            worker.partition.arcs(relation.reverse),
            worker.tables[f"scale{r}"],
            **{
                name: worker.table(relation_table(name, r), form.hidden, HALF if half else dtype, boundary=True)
                for name in ("base", "P", "Q")
            },
        )
        for r, relation in enumerate(worker.partition.relations[: form.relations])
    ]
    shared = worker.table(SHARED, form.state, dtype, boundary=True)
    x = worker.table(f"{SCRATCH}states/{slot}", form.state, dtype)
    gain = 1 / (1 - dropout.rate) if dropout else 1.0
    worker.memory["pass"] = Pass(network, w, encoded, gain, channels, x, shared)

    def work(block: Block) -> None:
        _, low, high = block
        if cold:
            x[block.rows] = 0
        shared[block.rows] = x[block.rows]
        if form.encoder:
            kernels.affine(inputs, w["E"], w["e"], encoded, low, high, lanes(form.encoder))
            units = activate(encoded[block.rows], form.smooth)
            if dropout:
                draws = np.random.default_rng([*dropout.seed, block.number]).bytes(units.size)
                kernels.drop(units.ravel(), np.frombuffer(draws, np.uint8), dropout.rate * 256, gain)

    worker.each_block(work)


def prepare(worker: PartitionWorker, both_ways: bool) -> None:
    """Compute the terms that no sweep changes, for every row whose l is here. Q's boundary needs `both_ways`."""
    run = current(worker)
    form, w = run.network.form, run.w
    units, nothing = lanes(form.hidden), np.zeros((1, form.hidden), run.x.dtype)
    if both_ways:
        run.pulled = Notes(worker, "pulled", run.channels)

    def at_source(r: int, low: int, high: int) -> None:
        if low < len(run.encoded):
            kernels.affine(run.encoded, w["B"][r], nothing, run.channels[r].base, low, high, units)

    def at_target(r: int, low: int, high: int) -> None:
        Q = run.channels[r].Q
        if low < (len(run.encoded) if both_ways else worker.partition.own):
            kernels.affine(run.encoded, w["C"][r], w["b"][r], Q, low, high, units)
            if form.smooth:
                kernels.exponentiate(Q, Q, low, high, units)

    worker.each_stretch(at_source, [channel.relation for channel in run.channels])
    worker.each_stretch(at_target, [channel.relation.reverse for channel in run.channels])


def sweep(worker: PartitionWorker) -> list[tuple[float, float]]:
    """Update every own state at once. Returns each block's norms of the change and of the state."""
    run = current(worker)
    form = run.network.form
    units, state = lanes(form.hidden), lanes(form.state)
    no_state = np.zeros((1, form.state), run.x.dtype)

    def project(r: int, low: int, high: int) -> None:
        P = run.channels[r].P
        kernels.affine(run.shared, run.w["A"][r], run.channels[r].base, P, low, high, units)
        if form.smooth:
            kernels.exponentiate(P, P, low, high, units)

    def update(block: Block) -> tuple[float, float]:
        _, low, high = block
        x = run.x[block.rows]
        kernels.affine(worker.tables["mass"][block.rows], run.w["v"], no_state, x, 0, len(x), state)
        for r, channel in enumerate(run.channels):
            pulled = channel.pulled(block, form.smooth)
            kernels.affine(pulled, run.w["V"][r], x, x, 0, len(x), state)
            if run.pulled:
                run.pulled.write(r, block, pulled)
        return kernels.settle(run.x, run.shared, low, high, state)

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

    def work(block: Block) -> None:
        scores = _margins(worker, block.rows)
        inputs[block.rows, column] = scores - run.w["o0"] if with_states else expit(scores)
        if with_states:
            inputs[block.rows, column + 1 : column + 1 + run.x.shape[1]] = run.x[block.rows]

    worker.each_block(work)


def _margins(worker: PartitionWorker, rows: slice | Array) -> Array:
    run = current(worker)
    if run.margins is not None:
        return run.margins[rows]
    scores = run.readout_units(rows) @ run.w["o"] + run.w["o0"]
    offset = run.network.form.offset
    return scores if offset is None else scores + worker.tables[INPUTS][rows, offset]
