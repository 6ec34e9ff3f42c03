"""Find the rare, costly items in a graph or a table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dist_cs.cascade.estimator import CascadeGNN
    from dist_cs.data.graph import Graph
    from dist_cs.data.table import Table
    from dist_cs.engine.keeping import keep_workers
    from dist_cs.errors import DistCSWarning, InputError, RunError
    from dist_cs.evaluate.backtest import backtest
    from dist_cs.live.scoring import Live
    from dist_cs.run.models import load
    from dist_cs.shards.graph import PreparedGraph
    from dist_cs.shards.preparing import prepare
    from dist_cs.tabular.methods import CDDL, CIHL, CISLDM, CISVM, CSHL, NSGLP, HypergraphClassifier

__version__ = "0.2.0"

__all__ = [
    "CDDL",
    "CIHL",
    "CISLDM",
    "CISVM",
    "CSHL",
    "NSGLP",
    "CascadeGNN",
    "DistCSWarning",
    "Graph",
    "HypergraphClassifier",
    "InputError",
    "Live",
    "PreparedGraph",
    "RunError",
    "Table",
    "backtest",
    "keep_workers",
    "load",
    "prepare",
]

# Each name is imported on first use, so that the command line starts without NumPy, Numba or scikit-learn.
_MODULES = {
    "CascadeGNN": "cascade.estimator",
    "Graph": "data.graph",
    "Live": "live.scoring",
    "Table": "data.table",
    "backtest": "evaluate.backtest",
    "keep_workers": "engine.keeping",
    "load": "run.models",
    "PreparedGraph": "shards.graph",
    "prepare": "shards.preparing",
    **dict.fromkeys(["DistCSWarning", "InputError", "RunError"], "errors"),
    **dict.fromkeys(["CDDL", "CIHL", "CISLDM", "CISVM", "CSHL", "NSGLP", "HypergraphClassifier"], "tabular.methods"),
}

if not TYPE_CHECKING:  # a type checker that saw this would accept every misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
