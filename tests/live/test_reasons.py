"""Live scoring gives the reasons of a batch."""

import pytest

from dist_cs import CIHL, Graph, Live, Table
from tests.live.support import ROWS, as_json, cards

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")


@pytest.mark.parametrize("kind", ["links", pytest.param("table", marks=pytest.mark.slow)])
def test_a_live_row_has_the_reasons_of_a_batch(kind, tmp_path):
    if kind == "links":
        model, given = cards(), ROWS
        rows = Graph.read(given, like=model)
    else:
        given = ROWS.drop(columns=["card", "merchant"]).assign(
            opened=ROWS.ts.dt.floor("D").sample(frac=1, random_state=0).values
        )
        rows = Table.read(given, label="fraud", time="ts")
        model = CIHL(cost=10, trees=10).fit(rows)
    with Live(model, tmp_path) as live:
        answers = live.score(as_json(given), reasons=4)[::5]
    for flag in (True, False):
        some = [answer for answer in answers if answer["flag"] == flag]
        batch = model.explain(rows, [answer["id"] for answer in some], top=4, raising=flag).to_pylist()
        found = [{"id": answer["id"], **reason} for answer in some for reason in answer["reasons"]]
        assert len(found) >= len(some) > 0
        assert found == [reason | {"effect": pytest.approx(reason["effect"], abs=1e-4)} for reason in batch]


def test_under_networks_the_reasons_in_inputs_and_links_are_those_of_a_batch(tmp_path):
    model = cards(stages=2)
    with Live(model, tmp_path) as live:
        live.score(as_json(ROWS))
        answers = [answer for answer in live.score(as_json(ROWS[200::7]), reasons=100) if not answer["flag"]]
    batch = model.explain(Graph.read(ROWS, like=model), [answer["id"] for answer in answers], top=100).to_pylist()
    expected = {(one["id"], one["words"]): one["effect"] for one in batch if one["kind"] != "neighbour"}
    found = {(answer["id"], one["words"]): one["effect"] for answer in answers for one in answer["reasons"]}
    assert sum("passed on" in words for _, words in found) > len(answers) > 10
    for key in expected.keys() | found.keys():
        assert found.get(key, 0) == pytest.approx(expected.get(key, 0), abs=1e-4), key
