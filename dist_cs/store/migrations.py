"""Bring the states that earlier releases saved up to the present format.

To change what any state holds after a release, raise FORMAT_VERSION and add a function under the old version. The
field names of the saved dataclasses are part of the format. A migration spells out its values, and never imports a
default: an old model must keep meaning what it meant.
"""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from dist_cs.store.boosters import read_xgboost

FORMAT_VERSION = 3

State = dict[str, Any]

_NO_PROBE = {"rows": np.empty((0, 0), np.float32), "scores": np.empty(0)}


def migrate(kind: str, state: Any, version: int) -> Any:
    """Return a state that was saved in format `version` as the present format holds it."""
    for step in range(version, FORMAT_VERSION):
        state = MIGRATIONS[step](kind, state)
    return state


def _from_1(kind: str, state: State) -> State:
    if kind == "checkpoint":
        state["identity"]["links, edge columns or times"] = None
        _cascade_from_1(state["state"]["fit"]["model"])
    if kind == "table":
        state["layout"]["verbatim_frames"] = True
    if kind == "cascade":
        _cascade_from_1(state["model"])
    if kind == "table":
        state["probe"] = state["held_out"] = None
    if kind in ("cascade", "table"):
        _estimator_from_1(state)
    return state


def _cascade_from_1(model: State) -> None:
    model["settings"] |= {
        "first_patience": model["settings"]["patience"],
        "go_on": 0.0,
        "half_precision": False,
        "triangles": False,
    }
    model["features"]["derived"] = {"columns": []}
    model["recipe"] = {
        "edges": True,
        "types": [],
        "links": {},
        "triangles": None,
        "edge_columns": None,
        "history": None,
        "looks_ahead": False,
    }
    model["cut"] = None
    model["roster"]["turns_by_row"] = True
    if model["trees"]:
        model["trees"]["neighbourhood"] = model["trees"].pop("layout") | {"no_share": None}
        for forest in model["trees"]["forests"]:
            forest |= read_xgboost(forest.pop("models"), forest["width"], forest["base"])


def _estimator_from_1(state: State) -> None:
    redrawn: State = {"labels": None, "seed": 0}
    if drawn := state.pop("drawn"):
        redrawn = {"labels": f"sha256:{drawn['labels']}", "seed": drawn["seed"]}
    state["split"] = {"redrawn": redrawn}
    state["reliance"] = None
    state["decider"]["listing"] = None
    state["decider"]["profile"]["weights"] = None


def _from_2(kind: str, state: State) -> State:
    if kind in ("cascade", "table", "prepared graph"):
        _layout_from_2(state["layout"])
    if kind in ("cascade", "table"):
        state["decider"]["profile"] |= {"edge_columns": {}, "span": None, "costly_share": None, "twins": {}}
        state["split"] = _split_from_2(state["split"])
    if kind == "table":
        state["probe"] = state["probe"] or _NO_PROBE
    if kind == "cascade":
        _cascade_from_2(state["model"])
    if kind == "checkpoint":
        model, identity = state["state"]["fit"]["model"], state["identity"]
        _cascade_from_2(model)
        # The same command asks for other settings now. The fit ends with the settings that it began with.
        if model["recipe"]["history"] and identity["trees"] and identity["stages"] == 3:
            identity["stages"] = 0
        for name, default in (("go_on", 0.03), ("train_tol", 0.01)):
            if identity.get(name) == default:
                del identity[name]  # it may have been the default, or have been asked for
    return _names_from_2(kind, state)


def _names_from_2(kind: str, state: State) -> State:
    """Give each value the name and the place that it has among today's dataclasses."""
    if kind == "prepared graph":
        _rename(state, layout="schema", marks="annotations", ties="link_edges")
    if kind == "checkpoint":
        _name_cascade(state["state"]["fit"]["model"])
    if kind == "cascade":
        model = _name_cascade(state.pop("model"))
        names = ("preset", "cost", "threshold", "budget", "cost_column", "base_rate", "seed")
        state["keywords"] = {"method": state["method"]} | {name: state.pop(name) for name in names}
    elif kind == "table":
        own = ("encoder", "scorer", "probe", "held_out", "columns", "named", "costly_class", "trained_cost")
        model = _name_table_model({name: state.pop(name) for name in own})
        _rename(state, settings="keywords")
    else:
        return state
    state["keywords"]["review_cost"] = None
    _rename(state, layout="schema")
    _rename(state["split"], parts="subsets")
    _rename(state["decider"], listing="pu_calibration")
    if state["decider"]["pu_calibration"]:
        state["decider"]["pu_calibration"]["drawn_by_id"] = False
    profile = state["decider"]["profile"]
    weights = [profile["weights"]["column"]] if profile["weights"] else []
    for column in (*profile["features"].values(), *profile["degrees"].values(), *weights):
        _rename(column, marks="knots")
    return {"estimator": state, "model": model}


def _name_cascade(model: State) -> State:
    _rename(model, settings="asked", recipe="spec", roster="fold_assignment")
    folds = model["fold_assignment"]
    folds["ids"] = {name: folds.pop(name) for name in ("starts", "utf8")}
    for network in model["networks"]:
        network["weights"] = np.concatenate([array.ravel() for array in network["weights"].values()])
    _name_encoder(model["features"]["encoder"])
    _name_encoder(model["features"]["derived"])
    if edge_columns := model["spec"]["edge_columns"]:
        _name_encoder(edge_columns["categories"])
    return model


def _name_table_model(model: State) -> State:
    _name_encoder(model["encoder"])
    if model["scorer"]["kind"] == "blend":
        _rename(model["scorer"], parts="members")
    if cost := model["trained_cost"]:
        model["trained_cost"] = {"low": cost[0], "high": cost[1]}
    return model


def _name_encoder(encoder: State) -> None:
    for column in encoder["columns"]:
        column["kind"] = "categories" if column.pop("text") else "numbers"


def _rename(state: State, **names: str) -> None:
    for old, new in names.items():
        state[new] = state.pop(old)


def _split_from_2(split: State) -> State:
    if "redrawn" not in split:
        return split | {"cells": None, "by_seed": None}
    no_ids = {"starts": np.zeros(1, np.int64), "utf8": np.empty(0, np.uint8)}
    return {
        **{"ids": no_ids, "queued": no_ids, "parts": np.empty(0, np.int8), "chosen": np.empty(0, bool)},
        **{"numbered": False, "features": [], "content": "", "until": None, "cells": None},
        "drawn": split["redrawn"]["labels"] is not None,
        "by_seed": split["redrawn"],
    }


def _cascade_from_2(model: State) -> None:
    model["recipe"].pop("whole_cut", None)  # it changed only the order of sums
    if trees := model["trees"]:
        if trees["neighbourhood"]["no_share"] is None:
            trees["neighbourhood"]["no_share"] = math.nan
        for forest in trees["forests"]:
            forest["probe"] = forest["probe"] or _NO_PROBE
    model["roster"]["order_of_new"] = "row" if model["roster"].pop("turns_by_row") else "id"
    model["roster"]["hashes_many"] = False
    model["features"]["usual"] = {}
    model["recipe"] |= {"amounts": {}, "calendar": False}
    if history := model["recipe"]["history"]:
        links, amounts = model["recipe"]["links"], history.pop("amounts")
        declared = dict(_history_from_2(links, history["scales"], amounts))
        read = [column["name"] for column in model["features"]["derived"]["columns"]]
        history |= {"features": {name: declared[name] for name in read}, "links": {"": links}}
        history |= {"order_of_ties": "row", "faded": 40.0}


def _history_from_2(
    links: dict[str, str], scales: list[float], amounts: dict[str, float]
) -> Iterator[tuple[str, State]]:
    """Yield the name of each column of history that format 2 may have had, and the declaration of that feature."""
    every = list(enumerate([None, *scales]))

    def feature(aggregate: str, scale: float | None = None, column: str = "", typical: float | None = None) -> State:
        return {"aggregate": aggregate, "scale": scale, "column": column, "typical": typical, "category": None}

    columns = {f"time since the {end}": feature(f"time_since_{end}") for end in ("first", "last")}
    columns["fewer rows"] = feature("fewer_rows")
    for place, scale in every:
        columns[f"rows {place}"] = feature("rows", scale)
        columns[f"balance of rows {place}"] = feature("balance", scale)
        columns[f"known costly {place}"] = feature("known_costly", scale)
        columns[f"known costly share {place}"] = feature("known_costly_share", scale)
    for name, size in amounts.items():
        columns[f"usual {name}"] = feature("usual", None, name, size)
        columns[f"spread of {name}"] = feature("spread", None, name, size)
        columns[f"{name} in spreads from the usual"] = feature("in_spreads", None, name, size)
        columns |= {f"{name} against the usual {at}": feature("against_usual", one, name, size) for at, one in every}
    for met in links:
        columns[f"different {met}"] = feature("different", None, met)
        columns |= {f"share of new {met} {at}": feature("share_of_new", one, met) for at, one in enumerate(scales)}
        for when, scale in (("usual", None), ("recent", scales[1])):
            columns[f"{when} rows of {met} met"] = feature("counterpart_rows", scale, met)
            columns[f"{when} age of {met} met"] = feature("counterpart_age", scale, met, scales[-1])
            columns[f"{when} pause of {met} met"] = feature("counterpart_pause", scale, met, scales[-1])
            columns[f"{when} answer to {met} met"] = feature("counterpart_answered", scale, met)
            for role in links:
                columns[f"{when} rows of {met} as {role} met"] = feature("counterpart_rows_in_role", scale, met)

    titles = {}
    for one, other in product(links, repeat=2):
        titles[f"{one} and {other}: "] = [[one], [other]], [[one], [other]]
        titles[f"{one} and {other}: the other way, "] = [[one], [other]], [[other], [one]]
        titles[f"{one}: " if one == other else f"{one} as {other}: "] = [[one]], [[other]]
    for title, (keys, held) in titles.items():
        yield from ((title + name, one | {"table": "", "keys": keys, "held": held}) for name, one in columns.items())


def _layout_from_2(layout: State) -> None:
    # A model that was not fitted on cases alone went by the labels of each later file, as one with None still does.
    layout["unlabelled"] = "innocent" if layout.pop("cases_only", False) else None
    layout["date_format"] = [layout["date_format"]] if layout.get("date_format") else []
    layout["lenient"] = True
    layout["frame_text_as_written"] = layout.pop("verbatim_frames", False)


#: Under each older version, the function that brings a state of some kind one version forward.
MIGRATIONS: dict[int, Callable[[str, Any], Any]] = {1: _from_1, 2: _from_2}
