"""Whether a test period held the catches that the probabilities promised. Over time, the share of cases drifts."""

import numpy as np
import pyarrow as pa

from dist_cs.decision.scores import labelled_in
from dist_cs.decision.weighting import weights_in

_DEVIATIONS = 3.0  # beyond which a difference is not chance
_MARKED = 0.25  # the share by which the counts must differ to matter


def expectation_warnings(scores: pa.Table) -> list[str]:
    """Compare the costly test rows with their expected number: among the flagged rows, and then among all."""
    tested = labelled_in(scores, "test")
    for rows, which in ((tested.filter(tested["flag"]), "flagged rows"), (tested, "rows")):
        probabilities, weights = rows["probability"].to_numpy(), weights_in(rows)
        weights = np.ones(len(rows)) if weights is None else weights
        expected, found = (weights * probabilities).sum(), round(weights[rows["label"].to_numpy() == 1].sum())
        noise = np.sqrt((weights**2 * probabilities * (1 - probabilities)).sum() + 1)
        if abs(found - expected) > max(_DEVIATIONS * noise, _MARKED * min(found, expected)):
            return [
                f"Among the test period's {weights.sum():,.0f} {which}, {expected:,.0f} catches were expected and "
                f"{found:,} were found. Their share has drifted since the validation period, so trust the ranking "
                "more than the probabilities. Prefer --budget to a cut-off, and fit again often, with --no-test."
            ]
    return []
