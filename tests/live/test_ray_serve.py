"""The manual's Ray Serve deployment, as it is written there."""

import re

import numpy as np
import pytest

from dist_cs import Live
from dist_cs.engine.runtime import ray_session
from tests.cluster.clusters import free_port
from tests.live.support import ROWS, Client, as_json, batch, cards, chances
from tests.test_manual import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def private_ray(monkeypatch):
    """On a busy machine the proxy may take longer to start than Serve would wait."""
    monkeypatch.setenv("RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S", "120")
    monkeypatch.setenv("RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S", "120")
    with ray_session(cpus=2):
        yield


def test_the_manuals_deployment_gives_the_batchs_scores_and_lets_its_state_go(private_ray, tmp_path, monkeypatch):
    from ray import serve

    page, rows = (ROOT / "docs" / "live.md").read_text(encoding="utf-8"), as_json(ROWS)
    example = re.search(r"## On Ray Serve.*?```python\n(.*?)```", page, re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    cards().save("cards")
    port = free_port()
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    try:
        exec(example, {"__name__": "__main__"})
        ask = Client(port)
        answers = [*ask("/score", rows[:380])[1], *(ask("/score", row)[1] for row in rows[380:400])]
        assert ask("/score", rows[400] | {"amount": "plenty"})[0] == 422
        assert "dist_cs_rows_total 400" in ask("/metrics")[1]
    finally:
        serve.shutdown()
    with Live("cards", "state") as live:
        answers += live.score(rows[400:])
    np.testing.assert_array_equal(chances(answers), batch(cards(), ROWS))
