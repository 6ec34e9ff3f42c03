"""Card payments as a data frame, for the tests of what later files are held to."""

import numpy as np
import pandas as pd

from dist_cs.data.transactions import card_transactions

TIMED = {"link": ["card", "shop"], "time": "ts", "label": "fraud", "label_delay": "7d"}


def payments(rows=1500, seed=0):
    """Four months from New Year 2024. Cards have leading zeros."""
    frame = card_transactions(rows, seed=seed).drop_columns("confirmed").to_pandas()
    return frame.assign(card=frame.card.str[1:].str.zfill(6)).rename(columns={"merchant": "shop"})


def chances(model, graph):
    return model.score_table(graph).to_pandas().set_index("id").probability


def shuffled(frame, seed=0):
    return pd.DataFrame(frame.iloc[np.random.default_rng(seed).permutation(len(frame))]).reset_index(drop=True)
