"""Train one network, in spans of epochs between which the whole of its progress is a few arrays."""

import logging
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from dist_cs.gnn.forward import Dropout
from dist_cs.gnn.losses import LOSSES
from dist_cs.gnn.network import Array, Form, Network, enforce_bound, scaled_weights, small_weights
from dist_cs.gnn.optimisers import Memory, adamw, rprop
from dist_cs.gnn.runner import Runner

log = logging.getLogger(__name__)

SPAN = 50
"""Warm starts are dropped every so many epochs, so that a run can be taken up there with the same result."""
_VALIDATE_EVERY = 10
_OVERFITTED = 1.01  # times the best validation loss
_FINEST_FOR_HALF = 0.01  # half precision rounds by up to 0.4%, so a much finer solve would never settle


@dataclass(frozen=True)
class TrainingSettings:
    """docs/methods.md describes each."""

    loss: str
    optimiser: str
    learning_rate: float
    weight_decay: float
    dropout: float
    averaging: float
    init: str
    contraction: str
    bound: float
    penalty_threshold: float
    penalty_weight: float
    label_inputs: bool
    hide: float
    epochs: int
    patience: int
    first_patience: int
    tol: float
    train_tol: float
    half_precision: bool


class LabelledNodes(NamedTuple):
    nodes: Array
    targets: Array
    weights: Array


@dataclass
class Progress:
    weights: Array
    average: Array
    best: Array
    best_loss: float = inf
    best_epoch: int = 0
    epoch: int = 0
    memory: Memory = field(default_factory=dict)


def out_of_patience(progress: Progress, loss: float, settings: TrainingSettings) -> bool:
    """Whether training ends at this validation loss. A level loss gets the full patience, as it may yet fall far."""
    waited = progress.epoch - progress.best_epoch
    if waited >= settings.patience:
        return True
    return waited >= settings.first_patience + progress.best_epoch // 2 and loss > _OVERFITTED * progress.best_loss


Show = Callable[[Array, str, float], None]
"""(which training labels are inputs, a name for the warm starts, tolerance): bring the workers' inputs up to date."""


@dataclass
class Trainer:
    runner: Runner
    form: Form
    settings: TrainingSettings
    train: LabelledNodes
    valid: LabelledNodes
    show: Show
    seed: tuple[int, ...]

    def start(self) -> Progress:
        rng = np.random.default_rng(self.seed)
        if self.settings.init == "small":
            weights = small_weights(self.form, rng)
        else:
            share = np.average(self.train.targets, weights=self.train.weights**2)
            weights = scaled_weights(self.form, rng, float(np.log(share / (1 - share))))
        self._constrain(weights)
        return Progress(weights, weights.copy(), weights.copy())

    def spans(self, progress: Progress) -> Generator[None, None, None]:
        """Train to the end, changing `progress` in place and yielding between spans."""
        settings = self.settings
        self.runner.forget()
        self.runner.half = settings.half_precision and self._tol >= _FINEST_FOR_HALF
        try:
            while True:
                self._step(progress)
                last = progress.epoch >= settings.epochs
                if last or progress.epoch % _VALIDATE_EVERY == 0:
                    loss = self._validate(progress)
                    if last or out_of_patience(progress, loss, settings):
                        return
                if progress.epoch % SPAN == 0:
                    self.runner.forget()
                    yield
        finally:
            self.runner.half = False

    def network(self, weights: Array) -> Network:
        return Network(self.form, weights.astype(np.float32))

    def valid_margins(self, weights: Array) -> Array:
        self.show(np.ones(len(self.train.nodes), bool), "valid", self._tol)
        self.runner.solve(self.network(weights), "valid", self._tol)
        return self.runner.margins(self.runner.group.select(self.valid.nodes))

    @property
    def _tol(self) -> float:
        return max(self.settings.tol, self.settings.train_tol)

    def _step(self, progress: Progress) -> None:
        progress.epoch += 1
        settings = self.settings
        gradient = self._gradient(self.network(progress.weights), (*self.seed, progress.epoch))
        if settings.optimiser == "rprop":
            rprop(progress.weights, gradient, progress.memory)
        else:
            rate, decay = settings.learning_rate, settings.weight_decay
            adamw(progress.weights, gradient, progress.memory, step=progress.epoch, rate=rate, decay=decay)
        self._constrain(progress.weights)
        kept = min(settings.averaging, progress.epoch / (progress.epoch + 4))  # early weights fade fast
        progress.average = kept * progress.average + (1 - kept) * progress.weights

    def _gradient(self, network: Network, seed: tuple[int, ...]) -> Array:
        settings, runner, examples = self.settings, self.runner, self.train
        shown = np.zeros(len(examples.nodes), bool)
        if settings.label_inputs:
            # The loss is taken on the hidden labels alone, so the network cannot learn to copy a node's own.
            shown = np.random.default_rng(seed).permutation(len(shown)) >= ceil(settings.hide * len(shown))
            examples = LabelledNodes(*(column[~shown] for column in examples))
        self.show(shown, "train", self._tol)
        dropout = Dropout(settings.dropout, (*seed, 1)) if settings.dropout and self.form.encoder else None
        runner.solve(network, "train", self._tol, both_ways=True, dropout=dropout)
        selection = runner.group.select(examples.nodes)
        _, slopes = LOSSES[settings.loss](runner.margins(selection), examples.targets, examples.weights)
        penalised = (
            settings.contraction == "penalty"
            and runner.penalty(settings.penalty_threshold, settings.penalty_weight)[0] > 0
        )
        return runner.gradient(selection, slopes, self._tol, penalised=penalised)

    def _validate(self, progress: Progress) -> float:
        """Return the validation loss, and keep the weights if it is the best so far."""
        margins = self.valid_margins(progress.average)
        loss = LOSSES[self.settings.loss](margins, self.valid.targets, self.valid.weights)[0] / len(margins)
        if loss < progress.best_loss:
            progress.best, progress.best_loss, progress.best_epoch = progress.average.copy(), loss, progress.epoch
        level = logging.INFO if progress.epoch % SPAN == 0 else logging.DEBUG
        log.log(level, "  epoch %d: validation loss %.4f (best %.4f)", progress.epoch, loss, progress.best_loss)
        return float(loss)

    def _constrain(self, weights: Array) -> None:
        if self.settings.contraction == "bound":
            enforce_bound(self.form, weights, self.settings.bound)
