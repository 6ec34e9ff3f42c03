"""Python users read keywords, the command line keeps its flags, and users' own text is left alone."""

import ast
import inspect
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dist_cs
from dist_cs import CIHL, DistCSWarning, InputError, Table
from dist_cs.messages import shown
from dist_cs.read.options import OPTIONS, flag
from dist_cs.wording import with_flags, worded
from tests.cli import support

ONLY_IN_COMMANDS = {"--features", "--host", "--mirror", "--node", "--port", "--repeats", "--rows", "--set"}


@pytest.fixture(autouse=True)
def as_in_python():
    with with_flags(False):
        yield


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Give --label-delay, or leave out --from.", "Give label_delay=, or leave out from_=."),
        ("--time names a column. Add --undirected.", "time= names a column. Add undirected=True."),
        ("Give --unlabelled innocent, or --periods 2.", "Give unlabelled=innocent, or periods=2."),
        ('--horizon "3x" is no time. Try --set threads=N.', 'horizon="3x" is no time. Try threads=N.'),
        ("The fit's --time and the rows' --id differ.", "The fit's time= and the rows' id= differ."),
        ("Run `dist-cs prepare --resume` with --workers.", "Run `dist-cs prepare --resume` with workers=."),
        ('a/--id.csv: "5"" and "--id" clash: --drop one.', 'a/--id.csv: "5"" and "--id" clash: drop= one.'),
    ],
)
def test_flags_become_keywords(written, read):
    assert worded(written) == read == worded(read)


@pytest.mark.parametrize("name", OPTIONS)
def test_every_option_is_worded_as_its_keyword(name):
    assert worded(flag(name)) == (f"{name}=True" if OPTIONS[name].default is False else f"{name}=")


def test_every_flag_in_a_message_is_a_keyword_of_something():
    public = [getattr(dist_cs, name) for name in ("CascadeGNN", "Live", "prepare", "backtest")]
    public += [dist_cs.CascadeGNN.fit, dist_cs.Live.forget]
    known = {name for one in public for name in inspect.signature(one).parameters}
    known = set(map(flag, known | set(OPTIONS))) | ONLY_IN_COMMANDS
    package = Path(dist_cs.__file__).parent
    for file in package.rglob("*.py"):
        if file.relative_to(package).parts[0] not in ("cli", "run", "report"):
            for node in ast.walk(ast.parse(file.read_text())):
                if isinstance(node, ast.Raise):
                    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", ast.unparse(node))) <= known, file


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["--label", "--drop ", " ", "a", "'", "`", ".", "\n", "(", '5"x'])).map("".join))
def test_a_quoted_value_is_never_changed(text):
    assert worded(f"Row 3 holds {shown(text)}. Use --drop.") == f"Row 3 holds {shown(text)}. Use drop=."


def test_an_error_keeps_the_users_names_and_has_flags_only_on_the_command_line(write):
    name = write("my --label file.csv", "--drop,y\n1,0\n")
    with pytest.raises(InputError) as raised:
        Table.read(name, label="--time x")
    message = str(pickle.loads(pickle.dumps(raised.value)))
    assert all(text in message for text in (name, '"--drop"', '"--time x"', "label="))
    said = support.dist_cs("fit", name, "--label=--time x", "--out", "out").stderr
    assert "label=" not in said
    assert worded(said.strip()).endswith(message)


def test_a_warning_and_its_copy_in_the_model_have_keywords():
    x = np.random.default_rng(0).normal(size=200)
    x[:60] += 9
    rows = Table.read({"x": x, "y": [0, 1] * 30 + [None] * 140}, label="y")
    with pytest.warns(DistCSWarning, match="base_rate= corrects") as caught:
        model = CIHL(trees=3).fit(rows)
    assert [str(one.message) for one in caught] == model.warnings_
