import numpy as np
import pytest

from dist_cs import InputError
from dist_cs.data.transactions import card_transactions


def test_fraud_comes_in_bursts_on_cards_and_is_confirmed_within_a_week():
    table = card_transactions(4_000)
    times, fraud, cards = (table[name].to_numpy() for name in ("ts", "fraud", "card"))
    assert (np.diff(times) >= np.timedelta64(0)).all()
    assert fraud.sum() == 200
    assert (table["confirmed"].is_valid().to_numpy() == fraud).all()
    waits = (table["confirmed"].to_numpy() - times)[fraud == 1] / np.timedelta64(1, "D")
    assert 0 < waits.min() <= waits.max() <= 7
    assert len(set(zip(cards[fraud == 1], times[fraud == 1].astype("datetime64[W]"), strict=True))) < 60


def test_the_seed_settles_the_table():
    assert card_transactions(100, seed=1) == card_transactions(100, seed=1) != card_transactions(100, seed=2)


def test_too_few_rows_are_refused():
    with pytest.raises(InputError, match="at least 100"):
        card_transactions(5)
