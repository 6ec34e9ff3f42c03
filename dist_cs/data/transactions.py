"""Generated card transactions with bursts of fraud, for the demo and the tests."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.read.dates import DAY

START = np.datetime64("2024-01-01T00:00:00")
FRAUD = 0.05  # of the rows
SPREES = 0.1  # of the rows: honest bursts, such as a trip, so that haste alone proves nothing
BURST = 5  # the mean number of payments in one
ROWS_PER_CARD, ROWS_PER_MERCHANT = 25, 60
HAUNTS = 4  # merchants at which a card makes most of its payments
FENCES = 0.06  # the share of the merchants that thieves favour at any time
CONFIRMED_WITHIN = 7 * DAY
_HOURS = np.array([2, 1, 1, 1, 1, 1, 2, 4, 6, 7, 8, 9, 11, 10, 9, 9, 10, 11, 11, 9, 7, 6, 4, 3])  # how busy each is

Ints = NDArray[np.int64]


def card_transactions(rows: int, *, days: int = 120, seed: int = 0) -> pa.Table:
    """Generate payments in order of time: id, ts, card, merchant, amount, online, fraud and confirmed.

    Each card has its usual merchants and amounts. A stolen card is used several times within hours, mostly at the few
    merchants that thieves favour that month. Amounts differ so much between cards that a row alone says little.
    `confirmed` is when a fraud was reported, always within seven days, and is blank for an honest payment.
    """
    if rows < 100 or days < 1:
        raise InputError(f"Cannot generate {rows:,} transactions over {days:,} days: give at least 100 and 1.")
    rng = np.random.default_rng(seed)
    cards, merchants = rows // ROWS_PER_CARD, max(10, rows // ROWS_PER_MERCHANT)
    stolen, hurried = round(FRAUD * rows), round(SPREES * rows)
    calm = rows - stolen - hurried
    activity, popularity = _shares(rng.lognormal(0, 0.7, cards)), _shares(rng.lognormal(0, 1, merchants))

    hours = rng.choice(24, calm, p=_shares(_HOURS))
    everyday = (
        rng.choice(cards, calm, p=activity),
        DAY * (rng.integers(days, size=calm) + (hours + rng.random(calm)) / 24),
    )
    pieces = everyday, _bursts(hurried, activity, days, rng), _bursts(stolen, activity, days, rng)
    card, time = np.concatenate([who for who, _ in pieces]), np.concatenate([when for _, when in pieces])
    fraud = np.arange(rows) >= rows - stolen

    haunts = rng.choice(merchants, (cards, HAUNTS), p=popularity)
    merchant = rng.choice(merchants, rows, p=popularity)
    loyal = ~fraud & (rng.random(rows) < 0.75)
    merchant[loyal] = haunts[card[loyal], rng.integers(HAUNTS, size=loyal.sum())]
    month = (time // (30 * DAY)).astype(np.int64)
    fences = rng.integers(merchants, size=(month.max() + 1, max(1, round(FENCES * merchants))))
    fenced = fraud & (rng.random(rows) < 0.6)
    merchant[fenced] = fences[month[fenced], rng.integers(fences.shape[1], size=fenced.sum())]

    usual = rng.normal(3.2, 0.9, cards)[card] + rng.normal(0, 0.3, merchants)[merchant]
    amount = np.exp(usual + np.where(fraud, rng.normal(0.7, 0.8, rows), rng.normal(0, 0.5, rows)))
    confirmed = time + np.minimum(rng.gamma(2, DAY, rows) + 600, CONFIRMED_WITHIN - 1)
    table = pa.table(
        {
            "ts": _timestamps(time),
            "card": [f"c{number}" for number in card],
            "merchant": [f"m{number}" for number in merchant],
            "amount": np.round(amount + 0.5, 2),
            "online": np.where(rng.random(rows) < np.where(fraud, 0.6, 0.35), "yes", "no"),
            "fraud": fraud.astype(np.int8),
            "confirmed": pa.array(_timestamps(confirmed), mask=~fraud),
        }
    )
    return table.sort_by("ts").add_column(0, "id", pa.array([f"t{row}" for row in range(rows)]))


def _bursts(
    rows: int, activity: NDArray[np.float64], days: int, rng: np.random.Generator
) -> tuple[Ints, NDArray[np.float64]]:
    """Return the card and the time of payments that come in bursts of a few hours, spread evenly over the days."""
    count = max(1, rows // BURST)
    starts = (np.arange(count) + rng.random(count)) * days * DAY / count
    burst = rng.integers(count, size=rows)
    return rng.choice(len(activity), count, p=activity)[burst], starts[burst] + rng.exponential(DAY / 8, rows)


def _shares(weights: NDArray[np.number]) -> NDArray[np.float64]:
    return np.asarray(weights / weights.sum(), np.float64)


def _timestamps(seconds: NDArray[np.float64]) -> NDArray[np.datetime64]:
    return START + seconds.astype("timedelta64[s]")
