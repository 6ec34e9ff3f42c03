"""Build the estimator that a job asks for, or load a saved one.

Each family of estimators is imported only when it is used: the other would add a second or so to every job.
"""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from dist_cs.decision.estimator import Estimator
from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.run.folder import model_folder
from dist_cs.run.inputs import without
from dist_cs.store.archive import read_state
from dist_cs.store.location import Place

RULES = ("cost", "cost_column", "threshold", "budget")
GRAPH_METHODS = ("cascade", "layered", "gnn", "mlp")
TABLE_METHODS = ("cihl", "cshl", "hypergraph", "cisvm", "cisldm", "nsglp", "cddl")


def load(location: Place) -> Estimator:
    """Load a fitted model.

    Args:
        location: The folder that `save` wrote or the output folder of `dist-cs fit`, as a path or a URI.

    Example:
        >>> import tempfile
        >>> from dist_cs import CIHL
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     CIHL(cost=5, trees=10).fit([[x] for x in range(60)], [0] * 40 + [1] * 20).save(folder)
        ...     load(folder).cost
        5
    """
    return load_with_kind(location)[1]


def load_with_kind(location: Place, *, to_score: bool = False) -> tuple[str, Estimator]:
    """Return "cascade" for a graph model or "table" for a table model, and the model.

    One that is loaded only `to_score` may lack `fit` and scikit-learn's methods.
    """
    folder = model_folder(location)
    kind, state = read_state(folder)
    if kind == "cascade" and to_score:
        from dist_cs.cascade.fitted import FittedCascade

        return kind, FittedCascade().restored(state)
    if kind == "cascade":
        from dist_cs.cascade.estimator import CascadeGNN

        return kind, CascadeGNN().restored(state)
    if kind == "table":
        from dist_cs.tabular.methods import METHODS

        if (method := state["estimator"]["method"]) not in METHODS:
            raise InputError(f"The model's method is {method!r}, which this version lacks. Upgrade dist-cs.")
        return kind, METHODS[method]().restored(state)
    raise InputError(f"{folder} holds a {kind!r}, which is not a model that this dist-cs knows.")


def deciding(model: Estimator, settings: Mapping[str, Any]) -> Estimator:
    """Give a loaded model the settings with which it is to score, and return it."""
    # Where a model was fitted says nothing about where it scores; and a new rule replaces a saved one that outranks it.
    cleared = ["workers", "address"]
    if any(name in settings for name in RULES):
        cleared += ["threshold", "budget"]
    if "cost" in settings:
        cleared.append("cost_column")
    vars(model).update(dict.fromkeys(cleared))
    vars(model).update(_in_money(model, settings), **settings)
    model.policy()
    model.schema_ = replace(model.schema_, drop=without(model.schema_.drop, model.cost_column))
    return model


def _in_money(model: Estimator, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the model's own cost in money, if it was kept in false alarms and a review now has a price."""
    if model.review_cost is not None or settings.get("review_cost") is None:
        return {}
    if model.cost_column is not None and "cost_column" not in settings:
        raise InputError(
            f"The model reads its cost column {shown(model.cost_column)} in false alarms, and --review-cost would "
            "make money of it. If it holds money, name it again with --cost-column. Otherwise give --cost."
        )
    policy = replace(model.policy(), review_cost=settings["review_cost"])
    return {"cost": policy.cost and policy.cost.times(policy.unit)}


def build(settings: Mapping[str, Any], *, graph: bool) -> Estimator:
    """An unfitted estimator. `settings` holds its keywords, and may name the `method`."""
    settings = dict(settings)
    method = settings.pop("method", GRAPH_METHODS[0] if graph else TABLE_METHODS[0])
    _check_method(method, graph)
    model: Estimator
    if graph:
        from dist_cs.cascade.estimator import CascadeGNN

        model = CascadeGNN(method=method)
    else:
        from dist_cs.tabular.methods import METHODS

        model = METHODS[method]()
    keywords = sorted(model.get_params())
    if "preset" not in keywords and settings.pop("preset", "paper") != "paper":
        raise InputError(f"The method {method} exists only as published. Leave out --preset.")
    for name in settings:
        if name not in keywords:
            by_case = [keyword for keyword in keywords if keyword.lower() == name.lower()]
            near = by_case or get_close_matches(name, keywords, n=1)
            hint = f"Did you mean {near[0]}?" if near else f"It has {', '.join(keywords)}."
            raise InputError(f"The method {method} has no setting {name!r}. {hint}")
    return model.set_params(**settings)


def _check_method(method: str, graph: bool) -> None:
    own, others = (GRAPH_METHODS, TABLE_METHODS) if graph else (TABLE_METHODS, GRAPH_METHODS)
    if method in own:
        return
    choice = f"{'With' if graph else 'Without'} --edges or --link, choose from {', '.join(own)}."
    if method in others:
        raise InputError(f"The method {method} {'takes no' if graph else 'needs'} --edges. {choice}")
    raise InputError(f"There is no method {method!r}. {choice}")
