"""The keys of a job file are the commands' own flags, and give the defaults of a command line."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import typer

from dist_cs.errors import InputError
from dist_cs.read.job_file import EDGES, ROWS, TABLES, Key, graph_keys, is_job_file, needs_rows, read_job
from dist_cs.read.options import OPTIONS

_ROWS = ("nodes", "files")  # the argument that `rows` stands for, in most commands and in `compare`
_PLACES = ("FILE", "DIR", "RUN", "PREPARED")  # the metavars of paths
# One file serves every command, so a command passes over keys that it would refuse as flags.
_PASSED_OVER = {
    "backtest": ("split", "splits", "no_test", "from_", "exclude", "since"),
    "prepare": ("no_test", "from_", "exclude", "since"),
}
_RIVALS = {"threshold", "budget"}  # these answer one question, so either on the command line replaces both in the file


@cache
def job_keys() -> dict[str, Key]:
    """Return every key, as the file spells it."""
    from dist_cs.cli.app import app

    keys: dict[str, Key] = {}
    for command in typer.main.get_command(app).commands.values():  # type: ignore[attr-defined]
        if not any(one.name in _ROWS for one in command.params):
            continue
        for one in command.params:
            if one.param_type_name == "option":
                name = max(one.opts, key=len).removeprefix("--").replace("-", "_")
                source = one.name == EDGES or (one.name in OPTIONS and one.metavar == "FILE")
                several = one.multiple or (name in keys and keys[name].several)
                keys[name] = Key(one.name, one.is_flag, several, one.metavar in _PLACES, source)
    return keys | {ROWS: Key(ROWS, several=True, place=True, source=True), TABLES: Key(TABLES)}


def job_in(command: Any, given: Mapping[str, Any]) -> str | None:
    """Return the job file among the parsed words of a command line, if there is one."""
    words = {}
    for one in command.params:
        if one.param_type_name == "argument":
            value = given.get(one.name)
            words[one.name] = list(value) if isinstance(value, list | tuple) else [value]
    for name, values in words.items():
        if any(map(is_job_file, values)) and words.keys() & _ROWS:
            if name not in _ROWS:
                raise InputError(f"Give the model and then the job file, as in `dist-cs {command.name} RUN job.toml`.")
            if len(values) > 1:
                raise InputError("Give a job file alone. For several tables, its `rows` may be a list.")
            return str(values[0])
    return None


def job_flags(job: str, command: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a job file adds to the flags that were `given`, under the names of the command's parameters."""
    values, parameters = read_job(job, job_keys()), {one.name: one for one in command.params}
    if EDGES not in parameters and (linking := graph_keys(values)):
        raise InputError(f'`dist-cs {command.name}` is for plain tables, but its job file has the key "{linking[0]}".')
    rows = values.pop(ROWS, None)
    if "files" in parameters and rows is not None:
        flags = {"files": rows if isinstance(rows, list) else [rows]}
    elif isinstance(rows, list) or (rows is None and not {EDGES, "state"} & {*values, *given}):
        raise needs_rows(job)
    else:
        flags = {"nodes": rows}
    skipped = {*given, *_PASSED_OVER.get(command.name, ())}
    if given.keys() & _RIVALS:
        skipped |= _RIVALS
    if "out" in parameters and (parameters["out"].metavar == "FILE") != str(values.get("out")).endswith(".html"):
        skipped.add("out")  # a page for `explain`, and a folder for the others
    for name, value in values.items():
        if name == TABLES:
            flags[name] = value
        elif name in parameters and name not in skipped:
            if isinstance(value, list) and not parameters[name].multiple:
                raise InputError(f'`dist-cs {command.name}` takes one value for "{name}", but its job file has a list.')
            flags[name] = [value] if parameters[name].multiple and not isinstance(value, list) else value
    if command.name == "backtest" and "split" in values and "splits" not in values:  # or it would become a feature
        flags["drop"] = [*given.get("drop", flags.get("drop", ())), values["split"]]
    if "set" in parameters and "set" in values:
        flags["set"] = _settings(values["set"], given)
    return flags


def sources_among(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the flags that the parser would get wrong: it keeps the command line's own words, and makes all text."""
    whole = {*_ROWS, TABLES, "set", "drop", *(key.keyword for key in job_keys().values() if key.source)}
    return {name: value for name, value in flags.items() if name in whole}


def _settings(in_file: str | list[str], given: Mapping[str, Any]) -> list[str]:
    """Each NAME=VALUE is a setting of its own, which only a flag or a --set of that name replaces."""
    on_line = list(given.get("set") or ())
    named = {*given, *(one.partition("=")[0].strip() for one in on_line)}
    in_file = [in_file] if isinstance(in_file, str) else in_file
    return [one for one in in_file if one.partition("=")[0].strip() not in named] + on_line
