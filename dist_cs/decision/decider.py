"""What a fit learns about turning margins into decisions. What the user asks of them is in policy.py."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from dist_cs.data.table import Table
from dist_cs.decision.calibration import Calibration
from dist_cs.decision.cutoffs import Cutoff, choose_cutoff, f1_cutoff
from dist_cs.decision.monitoring import Usual
from dist_cs.decision.policy import Policy
from dist_cs.decision.profile import Profile
from dist_cs.decision.pu_calibration import PUCalibration
from dist_cs.decision.scores import Placing, score_table


@dataclass(frozen=True)
class Decider:
    """What a fit learnt about deciding. It holds no cost or threshold, so those can change with no refit."""

    calibration: Calibration
    fallback: Cutoff  # the cut-off when neither a threshold nor a cost sets one
    cost_decides: bool = True
    share: float = 0.5  # of the costly class among the rows that calibrated
    profile: Profile = field(default_factory=Profile)  # of the rows of the fit
    rows: int = 0  # that calibrated
    tuned_on: str = "validation"  # which rows chose the stages and the settings
    pu_calibration: PUCalibration | None = None
    """It is set under --positives-only, where `calibration` gives the chance of being confirmed."""
    usual: Usual | None = None  # of the fit's latest rows. Older models hold no such record.

    @classmethod
    def fit(
        cls, margins: ArrayLike, labels: ArrayLike, rows: str = "validation", weights: np.ndarray | None = None
    ) -> "Decider":
        """Calibrate on held-out margins and 0/1 labels, and find their best F1. `rows` says which they are."""
        calibration = Calibration.fit(margins, labels, weights)
        best = f1_cutoff(calibration.probability(margins), labels, 1 if weights is None else weights)
        positive = np.asarray(labels) == 1
        share = float(np.average(positive, weights=weights)) if 0 < positive.sum() < len(positive) else 0.5
        fallback = Cutoff(max(best, 0.0), f"the best F1 on the {rows} rows")
        return cls(calibration, fallback, share=share, rows=len(positive), tuned_on=rows)

    @classmethod
    def of_pu_calibration(cls, pu_calibration: PUCalibration, rows: int, which: str) -> "Decider":
        """Return the decider of a fit on confirmed cases alone, from the summary of this many held-out rows."""
        decider = cls.fit(pu_calibration.margins, pu_calibration.listed, which, pu_calibration.counts)
        return replace(decider, rows=rows, pu_calibration=pu_calibration)

    def with_rule(self, margin: float, source: str) -> "Decider":
        """For a method with a rule of its own: flag above this margin whatever the cost, unless given a threshold."""
        return replace(self, fallback=Cutoff(float(self.calibration.probability(margin)), source), cost_decides=False)

    def probability(self, margins: ArrayLike, base_rate: float | None = None) -> np.ndarray:
        """The probability of the costly class, in a population of which the share `base_rate` is costly."""
        if self.pu_calibration is not None and base_rate is not None:
            return self.pu_calibration.calibration(base_rate).probability(margins)
        return self._corrected(self.calibration.probability(margins), base_rate)

    def discounted(
        self, table: Table, margins: np.ndarray, split: np.ndarray | None, base_rate: float | None
    ) -> np.ndarray:
        """Return the margins, lowered for the rows that a list of confirmed cases passed over."""
        if self.pu_calibration is None or base_rate is None or split is None:
            return margins
        passed_over = table.task.passed_over(table, split, tests_apart=self.pu_calibration.tests_apart)
        return np.where(passed_over, margins - self.pu_calibration.discount(base_rate), margins)

    def cutoff(self, policy: Policy) -> Cutoff:
        """Return what settles the flags under this policy."""
        if policy.budget is not None:
            return Cutoff(None, f"a budget of {policy.budget:,} reviews")
        if policy.threshold is None and policy.cost_column is not None:
            rule = f"{policy.unit:g} / ({policy.unit:g} + the row's own cost)"
            return Cutoff(None, f'{rule}, from the column "{policy.cost_column}"')
        # A cut-off that was learnt moves with the probabilities, and so flags the same rows at any base rate.
        learnt = float(self._corrected(np.asarray(self.fallback.threshold), policy.base_rate))
        fallback = replace(self.fallback, threshold=learnt)
        return choose_cutoff(policy.cost, policy.threshold, fallback, cost_decides=self.cost_decides, unit=policy.unit)

    def row_cutoff(self, policy: Policy) -> Cutoff | None:
        """Return what settles one row's flag by itself. Under a budget that is the fit's last lead, if it is known."""
        if policy.budget is None:
            return self.cutoff(policy)
        if self.usual is None or (last := self.usual.last_lead_under(policy)) is None:
            return None
        return Cutoff(last, f"the probability of the last lead within the fit's budget of {policy.budget:,}")

    def decide(
        self,
        table: Table,
        margins: np.ndarray,
        split: np.ndarray | None,
        policy: Policy,
        *,
        rehearsal: bool = False,
        placing: Placing | None = None,
    ) -> pa.Table:
        """Return the scores of a table or graph. `split` is the one in force: given, kept from the fit, or None."""
        margins = self.discounted(table, margins, split, policy.base_rate)
        probabilities = self.probability(margins, policy.base_rate)
        threshold = self.cutoff(policy).threshold
        return score_table(
            table, margins, probabilities, split, policy, threshold, rehearsal=rehearsal, placing=placing
        )

    def _corrected(self, probabilities: np.ndarray, base_rate: float | None) -> np.ndarray:
        """Bayes' rule: if each class looks the same in the sample as in the population, only the prior odds change."""
        if base_rate is None:
            return probabilities
        if self.pu_calibration is not None:
            margins = (logit(probabilities) - self.calibration.intercept) / self.calibration.slope
            return self.probability(margins - self.pu_calibration.discount(base_rate), base_rate)
        return np.asarray(expit(logit(probabilities) + (logit(base_rate) - logit(self.share))))
