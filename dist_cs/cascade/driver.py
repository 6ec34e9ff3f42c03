"""Give the cascade its workers, and carry a fit through lost workers and lost processes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict
from typing import Any, NamedTuple

import pyarrow as pa

from dist_cs.cascade.features.leaks import derived_leaks
from dist_cs.cascade.features.model_input import ModelInput, Replayed
from dist_cs.cascade.fitting import FitState, Fitting, Validation
from dist_cs.cascade.model import input_to_fit
from dist_cs.cascade.settings import Settings
from dist_cs.cascade.sizing import check_machine
from dist_cs.data.digests import beyond_arcs, dated_labels, digest
from dist_cs.data.graph import Graph
from dist_cs.data.leaks import judge
from dist_cs.data.task import TrainingSet
from dist_cs.engine.checkpoints import Checkpoints
from dist_cs.engine.group import Group
from dist_cs.engine.keeping import keep_workers
from dist_cs.engine.kept_cut import KeptCut
from dist_cs.engine.launch import Resources, Workers
from dist_cs.engine.runtime import local_cores
from dist_cs.errors import InputError
from dist_cs.gnn.network import Array
from dist_cs.store.location import Place
from dist_cs.store.records import from_state, to_state

log = logging.getLogger(__name__)


@contextmanager
def workers_for(
    model_input: ModelInput, settings: Settings, resources: Resources, kept: KeptCut | None = None
) -> Iterator[Workers]:
    """Give the model input's workers, until the end of this block or of the `keep_workers` block around it."""
    wiring, spec = model_input.wiring, model_input.spec
    linked = bool(wiring.relations) or settings.som
    terms = (
        linked,
        wiring.relations,
        [one.undirected for one in wiring.sets],
        spec.sets,
        spec.types,
        wiring.in_order,
        resources,
    )
    graph, own_terms = model_input.partitioned
    with keep_workers() as keeper:
        yield keeper.hold(
            graph,
            (terms, own_terms),
            lambda: Workers(model_input.source(linked, kept), resources),
        )


class FitResult(NamedTuple):
    state: FitState
    training: TrainingSet[Graph]
    """With its rows in the order in which they were fitted."""
    margins: Array
    """A row for each kept stage."""
    valid: Validation
    run: dict[str, int]
    warnings: list[str]


def fit_cascade(
    training: TrainingSet[Graph],
    settings: Settings,
    seed: int,
    resources: Resources,
    *,
    checkpoint: Place | None = None,
    resume: bool = False,
    replayed: Replayed | None = None,
) -> FitResult:
    """Fit a cascade to a training set, unless an input that is derived from its links or edges gives the label away."""
    if resume and checkpoint is None:
        raise InputError("resume=True needs the folder to resume from. Give it as checkpoint.")
    on_disk = (
        None
        if checkpoint is None
        else Checkpoints(checkpoint, _identity(training.rows, training.subsets, settings, seed))
    )
    training, warnings = training.in_order(), []
    graph, split = training.rows, training.subsets
    saved = on_disk.load() if on_disk and resume else None
    if resume:
        log.info("Resuming from %s" if saved else "There is no checkpoint in %s, so the fit starts afresh", checkpoint)
    if saved:
        model_input = from_state(FitState, saved["fit"]).model.model_input(graph, replayed)
    else:
        model_input = input_to_fit(graph, settings, replayed, split, seed)
    latest: dict[str, Any] = saved["fit"] if saved else {}

    def attempt(group: Group) -> tuple[FitState, Array, Validation]:
        nonlocal latest
        state = from_state(FitState, deepcopy(latest))
        fitting = Fitting(group, model_input, split, state, seed, resources.threads or local_cores(), training.rule)
        for _ in fitting.steps():
            latest = deepcopy(to_state(state))
            workers.note_progress()
            if on_disk:
                on_disk.save({"fit": latest, "restarts": workers.restarts})
        return state, fitting.margins[:, : len(graph)], fitting.validation

    with workers_for(model_input, settings, resources) as workers:
        workers.restarts, workers.resumed = saved["restarts"] if saved else 0, bool(saved)
        if not saved:
            whole = workers.run(model_input.completed) if graph.unheld else model_input
            warnings = judge(derived_leaks(whole, split), graph.schema.trust)
            latest = to_state(FitState.start(whole, split, settings, seed))
            del whole
        check_machine(model_input, from_state(FitState, latest).model, resources.address)
        state, margins, valid = workers.run(attempt)
        state.model.cut = workers.kept_cut()
        state.model.keep_input(model_input)
        state.model = state.model.narrowed()
        return FitResult(state, training, margins, valid, workers.summary(), warnings)


def _identity(graph: Graph, split: Array, settings: Settings, seed: int) -> dict[str, Any]:
    """All that a fit's result depends on."""
    arcs, more = graph.held_arcs(), [*beyond_arcs(graph), *dated_labels(graph)]
    return {
        "seed": seed,
        **asdict(settings),
        "undirected": graph.undirected,
        "ids": digest([graph.ids]),
        "features": digest([pa.array(graph.features.column_names), *graph.features.columns]),
        "edges": digest([arcs.indptr, arcs.indices, arcs.data]),
        "labels": digest([graph.labels]),
        "splits": digest([split]),
        "links, edge columns or times": digest(more) if more else None,
    }
