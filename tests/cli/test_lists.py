"""A list flag takes the words that follow it, other than the command's files."""

import pytest
from typer.main import get_command

from dist_cs.cli.app import app
from tests.cli.support import dist_cs


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("fit --edges e.csv --edge-features a b c", {"nodes": None, "edge_features": ["a", "b", "c"]}),
        ("fit --edge-features a b --edges e.csv", {"nodes": None, "edge_features": ["a", "b"]}),
        ("fit rows.csv --link a b=k --drop c d", {"nodes": "rows.csv", "link": ["a", "b=k"], "drop": ["c", "d"]}),
        ("fit --link a b rows.csv", {"nodes": "rows.csv", "link": ["a", "b"]}),
        ("fit --link a s3://bucket/rows.csv", {"nodes": "s3://bucket/rows.csv", "link": ["a"]}),
        ("fit --link a b --no-test absent.csv", {"nodes": "absent.csv", "link": ["a", "b"]}),
        ("fit --drop c d --link a rows.csv", {"nodes": "rows.csv", "link": ["a"], "drop": ["c", "d"]}),
        ("fit --link a b -- -odd.csv", {"nodes": "-odd.csv", "link": ["a", "b"]}),
        ("fit rows.csv --negative -1 0", {"negative": ["-1", "0"]}),
        ("fit --drop a absent.csv", {"nodes": "absent.csv", "drop": ["a"]}),
        ("fit --edges e.csv --category a absent.csv", {"nodes": "absent.csv", "category": ["a"]}),
        ("predict run --drop a absent.csv", {"model": "run", "nodes": "absent.csv", "drop": ["a"]}),
        ("predict run --edges e.csv --edge-features a b", {"nodes": None, "edge_features": ["a", "b"]}),
        ("compare --drop a one.csv two.csv", {"files": ["one.csv", "two.csv"], "drop": ["a"]}),
        ("fit --time day --time hour absent.csv", {"nodes": "absent.csv", "time": ["day", "hour"]}),
        ("fit --date-format a=%d%m%y unix-s rows.csv", {"nodes": "rows.csv", "date_format": ["a=%d%m%y", "unix-s"]}),
        ("predict run --exclude a.csv --exclude=b.csv rows.csv", {"nodes": "rows.csv", "exclude": ["a.csv", "b.csv"]}),
        ("fit --drop a b parts/", {"nodes": "parts/", "drop": ["a", "b"]}),
        ("fit --edges e.csv --edge-features a tx.sum", {"nodes": None, "edge_features": ["a", "tx.sum"]}),
        ("fit rows.csv --drop a b.csv", {"nodes": "rows.csv", "drop": ["a", "b.csv"]}),
        ("compare one.csv --drop a b", {"files": ["one.csv"], "drop": ["a", "b"]}),
    ],
)
def test_each_word_goes_where_it_was_meant_to(write, line, expected):
    write("b", "")  # a file with a column's name changes nothing
    name, *words = line.split()
    found = get_command(app).commands[name].make_context(name, _with_required(words)).params
    assert {key: list(found[key]) if isinstance(found[key], tuple) else found[key] for key in expected} == expected


@pytest.mark.parametrize("name", get_command(app).commands)
def test_any_other_flag_that_is_given_twice_is_refused(name):
    flags = [one for one in get_command(app).commands[name].params if one.param_type_name == "option"]
    for one in (one for one in flags if not one.multiple):
        flag = one.opts[-1]
        result = dist_cs(name, *([flag, flag] if one.is_flag else [flag, "1", f"{flag}=2"]))
        assert (result.exit_code, f"{flag} was given 2 times" in result.stderr) == (2, True)


def _with_required(words):
    first_flag = next(at for at, word in enumerate(words) if word.startswith("-"))
    return [*words[:first_flag], "--label", "y", "--out", "o", *words[first_flag:]]
