"""dist-cs beside its peers, on one thread each. Every comparison first checks that the outputs agree."""

import time
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dist_cs.cascade.fitting import FitState, Fitting
from dist_cs.cascade.model import input_to_fit
from dist_cs.cascade.settings import DEFAULT
from dist_cs.cascade.stages.summary import Stage
from dist_cs.engine.worker import aligned_zeros
from dist_cs.gnn import kernels
from dist_cs.gnn.vectors import lanes
from graph_peers import sage_epochs, torch_csr
from speed_cases import SWEEPS, Case, race

UNITS = 32


def agree(ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> float:
    gap = float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    if not gap <= tolerance:
        raise SystemExit(f"The outputs differ by {gap:.2g} of their size, so the timings would mean nothing.")
    return gap


def sweeps(case: Case) -> dict[str, float]:
    """Seconds for one arc sweep, and for the peers' sparse product, which gets the same order of nodes."""
    part, nodes = next(case.parts(1)).sets[0], len(case.graph)
    P, Q, G, out, grown, spare = (aligned_zeros((nodes, UNITS), np.float32) for _ in range(6))
    for seed, table in enumerate((P, Q, G)):
        np.random.default_rng(seed).standard_normal(dtype=np.float32, out=table)
    np.abs(Q, out=Q)  # so that it can stand for exponentials too
    ones, everyone = np.ones((nodes, 1), np.float32), (0, nodes, lanes(UNITS))
    kernels.exponentiate(P, grown, *everyone)
    into, out_of = (
        csr_array((arcs.weights, arcs.ends, arcs.starts.astype(np.int32)), shape=(nodes, nodes))
        for arcs in (part.incoming, part.outgoing)
    )
    runs: dict[str, Any] = {"scipy": partial(into.__matmul__, P)}
    if find_spec("torch"):
        import torch

        runs["torch"] = partial(torch.matmul, torch_csr(into.sorted_indices()), torch.tensor(P))
        agree(runs["torch"]().numpy(), into @ P, 1e-5)

    def forward(smooth: bool, Q: np.ndarray) -> None:
        if smooth:  # P changes with every sweep, so its exponentials count. A fit takes them in place, as here.
            kernels.exponentiate(spare, spare, *everyone)
        kernels.pull(*part.incoming, ones, grown if smooth else P, Q, out, *everyone, smooth)

    def adjoint(smooth: bool, Q: np.ndarray) -> None:
        kernels.pull_back(*part.outgoing, grown if smooth else P, Q, G, out, *everyone, smooth)

    for name, smooth in (("relu", False), ("tanh", True)):
        # With no term from an arc's target, a sweep is a sparse product of activations.
        active, neutral = np.tanh(P) if smooth else np.maximum(P, 0), np.full_like(P, smooth)
        forward(smooth, neutral)
        agree(out, into @ active, 1e-5)
        adjoint(smooth, neutral)
        agree(out, (out_of @ G) * (1 - active**2 if smooth else P > 0), 1e-5)
        runs |= {f"{sweep.__name__} {name}": partial(sweep, smooth, Q) for sweep in (forward, adjoint)}
    return race(runs, 15)


def epochs(case: Case) -> dict[str, float]:
    """Seconds for a training epoch."""
    from speed_peers import TorchEpoch

    runs, found = {"ours": case.epoch_on(case.in_process(1))}, {}
    margins, gradient = runs["ours"]()
    for name, factored in (("factored", True), ("pyg", False)):
        epoch = TorchEpoch(case.reordered.arcs, case.network, case.inputs[case.blocks.order], factored)
        runs[name] = partial(epoch, case.blocks.positions[case.train[0]], case.train[1], SWEEPS)
        theirs = runs[name]()  # also the warm-up
        agree(margins, theirs[0], 1e-4)
        found[f"{name} gradient gap"] = agree(gradient, theirs[1], 1e-2)
    return found | race(runs, 3)


class _ReachedError(Exception):
    """Ends a fit early."""


class _Until(list[Stage]):
    """A fit's stages, up to the first with this validation AUROC."""

    target = 1.0

    def append(self, stage: Stage) -> None:
        super().append(stage)
        if (stage.valid_auroc or 0) >= self.target:
            raise _ReachedError


def time_to_quality(case: Case) -> dict[str, Any]:
    """Seconds until GraphSAGE has its best validation AUROC, and until a stage of a default fit has as much.

    Both clocks start from the graph in memory, so scaling and partitioning count. GraphSAGE gets our order
    of the nodes for free.
    """
    graph, stages = case.graph, _Until()
    assert graph.split is not None
    theirs, stages.target = max(
        ((seconds, score) for seconds, score, _ in sage_epochs(case.reordered, 0)), key=lambda x: x[1]
    )
    began, ours = time.perf_counter(), None
    model_input = input_to_fit(graph, DEFAULT)
    state = FitState.start(model_input, graph.split, DEFAULT, 0)
    state.stages = stages
    try:
        for _ in Fitting(Case(graph).in_process(1), model_input, graph.split, state, 0, 1).steps():
            pass
    except _ReachedError:
        ours = time.perf_counter() - began
    reached = {"stage": stages[-1].name, "ours auroc": stages[-1].valid_auroc}
    return {"sage": theirs, "sage auroc": stages.target, "ours": ours, **reached}
