"""Every setting of the cascade, the two presets that give them values, and the methods that switch parts off."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from math import isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np

from dist_cs.errors import InputError
from dist_cs.gnn.training import TrainingSettings

MAX_UNITS = 256  # a row of units is one SIMD value, and compiling wider ones takes minutes


@dataclass(frozen=True)
class Settings(TrainingSettings):
    """docs/methods.md describes each."""

    scaling: str
    l1: bool
    l1_count: int
    som: bool
    som_side: int
    degrees: bool
    triangles: bool
    trees: bool
    neighbourhood: int
    directions: str
    aggregate: str
    activation: str
    encoder: int
    hidden: int
    state: int
    readout: int
    max_sweeps: int
    stages: int
    go_on: float
    pass_on: str
    balance: bool
    reweight: bool
    PC: float
    NC: float
    stop_on: str
    blend: bool


DEFAULT = Settings(
    scaling="quantile",
    l1=False,
    l1_count=0,
    som=False,
    som_side=20,
    degrees=True,
    triangles=True,
    trees=True,
    neighbourhood=32,
    directions="both",
    aggregate="mean",
    activation="relu",
    encoder=32,
    hidden=32,
    state=16,
    readout=32,
    contraction="bound",
    bound=0.9,
    penalty_threshold=0.85,
    penalty_weight=1000.0,
    tol=1e-4,
    train_tol=0.1,
    half_precision=True,
    max_sweeps=100,
    loss="log",
    optimiser="adamw",
    learning_rate=0.02,
    weight_decay=0.1,
    dropout=0.25,
    averaging=0.9,
    init="scaled",
    label_inputs=True,
    hide=0.4,
    epochs=300,
    patience=80,
    first_patience=20,
    stages=3,
    go_on=0.1,
    pass_on="states",
    balance=False,
    reweight=False,
    PC=10.0,
    NC=3.0,
    stop_on="valid",
    blend=True,
)

PAPER = replace(
    DEFAULT,
    scaling="standard",
    degrees=False,
    triangles=False,
    trees=False,
    directions="along",
    aggregate="sum",
    activation="tanh",
    encoder=0,
    hidden=5,
    state=2,
    readout=5,
    contraction="penalty",
    tol=1e-3,
    train_tol=1e-3,
    half_precision=False,
    max_sweeps=50,
    loss="squared",
    optimiser="rprop",
    dropout=0.0,
    averaging=0.0,
    init="small",
    label_inputs=False,
    epochs=2000,
    patience=200,
    first_patience=200,
    stages=5,
    go_on=0.0,
    pass_on="probability",
    balance=True,
    reweight=True,
    stop_on="train",
    blend=False,
)

PRESETS = {"default": DEFAULT, "paper": PAPER}

#: What makes each method a special case of the cascade.
METHODS: dict[str, dict[str, Any]] = {
    "cascade": {},
    "layered": {"trees": False, "balance": False, "reweight": False},
    "gnn": {"trees": False, "stages": 1},
    "mlp": {"trees": False, "stages": 1, "directions": "none", "degrees": False, "label_inputs": False},
}

NAMES = tuple(field.name for field in fields(Settings))

_CHOICES = {
    "scaling": ("quantile", "standard"),
    "directions": ("both", "along", "none"),
    "aggregate": ("mean", "sum"),
    "activation": ("relu", "tanh"),
    "contraction": ("bound", "penalty"),
    "loss": ("log", "squared"),
    "optimiser": ("adamw", "rprop"),
    "init": ("scaled", "small"),
    "pass_on": ("states", "probability"),
    "stop_on": ("valid", "train"),
}
_RANGES: list[tuple[tuple[str, ...], Callable[[Any], bool], str]] = [
    (
        ("l1_count", "neighbourhood", "stages", "weight_decay", "penalty_weight"),
        lambda x: x >= 0,
        "of 0 or more",
    ),
    (
        ("epochs", "patience", "first_patience", "max_sweeps", "learning_rate", "penalty_threshold", "PC", "NC"),
        lambda x: x > 0,
        "above 0",
    ),
    (("hidden", "state", "readout"), lambda x: 1 <= x <= MAX_UNITS, f"from 1 to {MAX_UNITS}"),
    (("encoder",), lambda x: 0 <= x <= MAX_UNITS, f"from 0 to {MAX_UNITS}"),
    (("som_side",), lambda x: 2 <= x <= 64, "from 2 to 64"),
    (("tol", "train_tol", "bound", "hide"), lambda x: 0 < x < 1, "above 0 and below 1"),
    (("dropout", "averaging", "go_on"), lambda x: 0 <= x < 1, "of 0 or more and below 1"),
]


def resolve(method: str, preset: str | None, given: Mapping[str, Any], *, timed: bool = False) -> Settings:
    """The preset's values, then the method's, then those of `given` that are not None.

    On `timed` rows the networks add nothing to the trees, so there they run only if `stages` asks for them.
    """
    _choice("method", method, tuple(METHODS))
    values = {name: _checked(name, given[name]) for name in NAMES if given.get(name) is not None}
    for name, value in METHODS[method].items():
        if values.setdefault(name, value) != value:
            raise InputError(f"The method {method} means {name}={value}. Use the method cascade to set {name}.")
    if "patience" in values:  # whoever asks for a patience gets it from the start
        values.setdefault("first_patience", values["patience"])
    settings = replace(PRESETS[_choice("preset", preset or "default", tuple(PRESETS))], **values)
    if timed and settings.trees and "stages" not in values:
        settings = replace(settings, stages=0)
    if settings.contraction == "bound" and settings.aggregate == "sum":
        raise InputError(
            "A bound on the weights contracts only averaged arcs. With aggregate=sum, set contraction=penalty."
        )
    if not settings.stages and not settings.trees:
        raise InputError("With stages=0 and no trees there is nothing to fit. Give --stages 1 or more.")
    return replace(settings, l1=settings.l1 or settings.l1_count > 0)


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def _choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return str(value)


def _checked(name: str, value: Any) -> Any:
    kind = type(getattr(DEFAULT, name))
    if kind is str:
        return _choice(name, value, _CHOICES[name])
    if kind is bool:
        if not isinstance(value, int | np.bool_) or value not in (0, 1):
            raise InputError(f"{name} must be true or false, not {value!r}.")
        return bool(value)
    allowed, wording = next((allowed, wording) for names, allowed, wording in _RANGES if name in names)
    number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if not (number and isfinite(value) and allowed(value)):
        raise InputError(f"{name} must be a {'whole ' * (kind is int)}number {wording}, not {value!r}.")
    return kind(value)
