"""The driver's side of a network: it queues the workers' steps and sees only norms, margins and gradients."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from dist_cs.engine.group import Group, Selection, Step
from dist_cs.errors import RunError
from dist_cs.gnn import backward, forward, in_order, penalty
from dist_cs.gnn.forward import ENCODED, SHARED, Dropout, relation_table
from dist_cs.gnn.network import Array, Network
from dist_cs.gnn.solver import Solve, Status, iterate

_ADJOINT = "adjoint"


@dataclass
class Tally:
    """What the solves since the last reset came to."""

    sweeps: int = 0
    capped: int = 0
    residual: float = 0.0
    """The largest among the capped solves."""


class Runner:
    """Runs networks on a group, one at a time: margins and gradients are those of the network solved last."""

    def __init__(
        self, group: Group, *, width: int, relations: int, average: bool, max_sweeps: int, dtype: DTypeLike = np.float32
    ) -> None:
        self.group = group
        self.relations = relations
        self.average = average
        self.max_sweeps = max_sweeps
        self.tally = Tally()
        self.half = False
        """Whether the rows that arcs gather are held in half precision. Fetching them is most of a sweep's time."""
        self._needed: dict[str, int] = {}
        group.submit(forward.install, width, relations, average, dtype, share=[f"scale{r}" for r in range(relations)])

    def forget(self) -> None:
        """Drop every warm start, so that what follows does not depend on what came before."""
        self._needed.clear()

    def release(self) -> None:
        """Forget, and free the workers' states and scratch tables too."""
        self.forget()
        self.group.submit(forward.release)

    def set_inputs(self, selection: Selection, column: int, values: Array) -> None:
        self.group.submit(forward.set_inputs, selection.rows, column, selection.split(values))

    def solve(
        self, network: Network, slot: str, tol: float, *, both_ways: bool = False, dropout: Dropout | None = None
    ) -> Solve:
        """Find the states, starting from the last ones in this `slot`. `penalty` and `gradient` need `both_ways`."""
        # Whichever is narrower crosses between workers: the encoded inputs, or else the terms made from the inputs.
        encoded = [ENCODED] if network.form.encoder else []
        names = () if encoded else ("base", "Q") if both_ways else ("base",)
        terms = [relation_table(name, r) for name in names for r in range(self.relations)]
        cold = slot not in self._needed
        self.group.submit(forward.start, network, slot, cold, dropout, self.half, share=encoded if self.half else ())
        if encoded and not self.half:
            self.group.exchange(ENCODED, network.form.encoder)
        self.group.submit(forward.prepare, both_ways, share=[*terms, SHARED])
        return self._iterate(forward.sweep, slot, tol)

    def solve_in_order(self, network: Network) -> Solve:
        """Find the exact states where no arc leads back in time. Workers repeat their passes until nothing changes."""
        self.forget()
        self.group.submit(forward.start, network, "cold", True, None, False)
        if self.relations:
            self.group.submit(in_order.allocate)
        solve = self._iterate(partial(in_order.sweep, average=self.average), "cold", 0.0, in_order.SENT)
        self.group.submit(in_order.finish)
        return solve

    def margins(self, selection: Selection) -> Array:
        ticket = self.group.submit(forward.margins, selection.rows)
        return selection.join(self.group.per_block(ticket)).astype(np.float64)

    def pass_on(self, column: int, *, with_states: bool) -> None:
        self.group.submit(forward.pass_on, column, with_states)

    def penalty(self, threshold: float, weight: float) -> tuple[float, float]:
        """The contraction penalty and the largest column sum of the Jacobian."""
        ticket = self.group.submit(penalty.measure, threshold, weight, share=[penalty.PUSH])
        values, largest = zip(*self.group.per_block(ticket), strict=True)
        return sum(values), max(largest)

    def gradient(self, selection: Selection, by_margin: Array, tol: float, *, penalised: bool = False) -> Array:
        """The gradient by the flat weights of a loss with these slopes, plus that of the penalty measured last."""
        self.group.submit(backward.begin, selection.rows, selection.split(by_margin), penalised, share=[SHARED])
        self._iterate(backward.sweep, _ADJOINT, tol)
        return self.group.total(self.group.submit(backward.gradient))

    def _iterate(self, step: Step, slot: str, tol: float, shared: str = SHARED) -> Solve:
        if not self.relations:
            return Solve(Status.CONVERGED, [], 0)
        solve = iterate(
            lambda: self.group.submit(step, share=[shared]),
            lambda ticket: tuple(self.group.total(ticket).tolist()),
            tol=tol,
            max_sweeps=self.max_sweeps,
            ahead=self._needed.get(slot, 1),
            one_follows=slot == _ADJOINT,
        )
        if solve.status is Status.DIVERGED:
            raise RunError(
                f"The network's states blew up after {solve.sweeps} sweeps. Scale the edge weights down, or use "
                "the default preset, whose contraction is guaranteed."
            )
        self._needed[slot] = solve.needed
        self.tally.sweeps += solve.sweeps + (slot == _ADJOINT)
        if solve.status is Status.CAPPED:
            self.tally.capped += 1
            self.tally.residual = max(self.tally.residual, solve.residuals[-1])
        return solve
