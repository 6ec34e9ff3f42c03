"""Public names describe their parameters, their examples run, and docs/python.md says what they say."""

import doctest
import inspect

import pytest

import dist_cs
from dist_cs.decision.estimator import Estimator
from tests.reference import PAGE, described, page, public, sections

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

MADE_BY_METHODS = {name.partition(".")[0] for name in public() if "." in name}
CALLED = {
    name: one
    for name, one in public().items()
    if name not in MADE_BY_METHODS and not (inspect.isclass(one) and issubclass(one, Exception))
}


def test_the_page_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run: python -m tests.reference"


@pytest.mark.parametrize("name", CALLED)
def test_the_parameters_that_are_described_are_those_that_it_takes(name):
    own = sections(CALLED[name])
    rows = described(own.get("Args", "")) + described(own.get("Keyword Args", ""))
    assert {one for names, _ in rows for one in names.split(", ")} == set(inspect.signature(CALLED[name]).parameters)


@pytest.mark.parametrize("name", [name for name in CALLED if name != "PreparedGraph.open"])  # `prepare` shows it
def test_the_example_runs_with_only_the_public_names(name):
    names = {one: getattr(dist_cs, one) for one in dist_cs.__all__}
    example = doctest.DocTestParser().get_doctest(sections(CALLED[name])["Example"], names, name, None, None)
    assert example.examples
    doctest.DebugRunner().run(example)


@pytest.mark.parametrize("kind", [dist_cs.CascadeGNN, dist_cs.CIHL])
def test_a_fit_leaves_the_attributes_that_are_described(kind):
    columns = {"id": list(range(60)), "x": [row % 7 for row in range(60)], "y": [0, 0, 1] * 20}
    graph = dist_cs.Graph.read(columns, {"source": [0], "target": [1]}, label="y")
    model = kind(**({"stages": 0} if kind is dist_cs.CascadeGNN else {"trees": 3})).fit(graph)
    for names, _ in described(sections(Estimator)["Attributes"]):
        assert all(hasattr(model, name) for name in names.split(", "))
