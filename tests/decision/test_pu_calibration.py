"""From the chance of being on a list of confirmed cases to the chance of being costly."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from dist_cs import Table
from dist_cs.data.unconfirmed import MOST, sampled_rows, thinned
from dist_cs.decision.pu_calibration import PUCalibration
from dist_cs.read.subsets import TRAIN, VALID


@pytest.mark.parametrize("coverage", [0.2, 0.5, 0.9])
@pytest.mark.parametrize("rows", [100_000, 2 * MOST])
def test_the_true_probabilities_are_recovered_from_a_random_list_even_if_the_rest_is_sampled(coverage, rows):
    rng = np.random.default_rng(0)
    margins = rng.normal(size=rows)
    truth = expit(2 * margins - 5.5)
    costly = rng.random(rows) < truth
    listed = (costly & (rng.random(rows) < coverage)).astype(np.int8)
    parts, kept = thinned(listed, rng.choice(np.array([TRAIN, VALID], np.int8), rows), 0)
    assert (kept < 1) == (rows > MOST)
    learnt = np.isin(parts, (TRAIN, VALID))
    pu_calibration, rate = PUCalibration.of(margins[learnt], listed[learnt], kept, False), costly.mean()

    calibration = pu_calibration.calibration(rate)
    assert np.abs(calibration.probability(margins) - truth).max() < 0.06
    rest = calibration.probability(margins[listed == 0] - pu_calibration.discount(rate))
    assert rest.sum() == pytest.approx(costly[listed == 0].sum(), rel=0.05)


def test_later_rows_are_drawn_by_their_ids_but_for_an_older_model_by_their_places():
    def drawn(ids, by_id):
        return sampled_rows(Table.read(pa.table({"id": ids, "x": np.arange(len(ids)) % 7})), 0.3, 0, by_id)

    ids = [f"n{row}" for row in range(2_000)]
    assert drawn(ids, True).mean() == pytest.approx(0.3, abs=0.04)
    assert np.array_equal(drawn(ids, True), drawn(ids[::-1], True)[::-1])
    assert np.array_equal(drawn(ids, False), np.random.default_rng([0, 200_000]).random(2_000) < 0.3)
