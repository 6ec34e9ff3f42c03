"""The methods of the study, in families whose members share their work on a split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from dist_cs.decision.costs import Cost
from dist_cs.errors import InputError
from dist_cs.evaluate.study import baselines
from dist_cs.evaluate.study.baselines import Flags
from dist_cs.features.encoding import Scaling
from dist_cs.tabular.classifier import calibrated
from dist_cs.tabular.default.ensemble import MEMBERS, Ensemble, blend
from dist_cs.tabular.published.cddl import CddlLearner
from dist_cs.tabular.published.cihl import HypergraphLearner, fixed_cost
from dist_cs.tabular.published.cisldm import CisldmLearner
from dist_cs.tabular.published.cisvm import CisvmLearner
from dist_cs.tabular.published.nsglp import NsglpLearner
from dist_cs.tabular.rows import Floats, Rows
from dist_cs.tabular.search import Learner, best_for_each

DEFAULT, ABLATED, PAPER, BLIND = "cihl", "cihl-mu0", "cihl-paper", "hypergraph"
FIXED = ("cshl-min", "cshl-mean", "cshl-max")
COMPETITORS = ("cisldm", "cisvm", "nsglp", "cddl")
BASELINES = ("logistic", "random-forest", "xgboost", "tuned-threshold")
NAMES = (DEFAULT, ABLATED, PAPER, *FIXED, BLIND, *COMPETITORS, *BASELINES)


@dataclass(frozen=True)
class Contest:
    """One split as an entrant sees it: the test rows come without their labels."""

    rows: Rows
    test: Floats
    costs: Sequence[Cost]
    seed: int


@dataclass(frozen=True)
class Family:
    names: tuple[str, ...]
    scaling: Scaling
    flags: Callable[[Contest, Sequence[str]], list[Flags]]  # for each of the names that are asked for


def _default(contest: Contest, names: Sequence[str]) -> list[Flags]:
    rows, found = contest.rows, []
    plain = Ensemble(rows, mu=(0.0,), seed=contest.seed)
    trees = {name: plain.member(name) for name in ("forest", "boosted")}  # which no hypergraph enters
    for name in names:
        ensemble = plain if name == ABLATED else Ensemble(rows, seed=contest.seed)
        scorer, held_out = blend([trees.get(one) or ensemble.member(one) for one in MEMBERS], rows.known)
        probability = calibrated(held_out, rows.known, "held-out").probability(scorer.margins(contest.test))
        found.append(baselines.above_cutoff(probability, contest.costs))
    return found


def _published(contest: Contest, names: Sequence[str]) -> list[Flags]:
    def seen_by(name: str, cost: Cost) -> Cost:
        if name in FIXED:
            return fixed_cost(cost, name.removeprefix("cshl-"))
        return Cost(1.0, 1.0) if name == BLIND else cost

    costs = [seen_by(name, cost) for name in names for cost in contest.costs]
    flags = _above_zero(HypergraphLearner(contest.rows, seed=contest.seed), contest.test, costs)
    return [flags[at : at + len(contest.costs)] for at in range(0, len(flags), len(contest.costs))]


def _competitor(build: Callable[[Contest], Learner], contest: Contest, names: Sequence[str]) -> list[Flags]:
    return [_above_zero(build(contest), contest.test, contest.costs)]


def _above_zero(learner: Learner, test: Floats, costs: Sequence[Cost]) -> Flags:
    trials = best_for_each(learner, costs)
    scorers = {id(trial): trial.scorer for trial in trials}
    flags = cache(lambda key: scorers[key].margins(test) > 0)
    return [flags(id(trial)) for trial in trials]


def _linear(contest: Contest, names: Sequence[str]) -> list[Flags]:
    given = baselines.chosen_logistic(contest.rows), contest.rows, contest.test, contest.costs, contest.seed
    return [baselines.logistic(*given) if name == "logistic" else baselines.tuned_threshold(*given) for name in names]


def _trees(baseline: Callable[..., Flags], contest: Contest, names: Sequence[str]) -> list[Flags]:
    return [baseline(contest.rows, contest.test, contest.costs, contest.seed)]


# Slowest first, so that the last tasks of a study are short.
FAMILIES = (
    Family((PAPER, *FIXED, BLIND), "standard", _published),
    Family(("cisldm",), "standard", partial(_competitor, lambda one: CisldmLearner(one.rows, seed=one.seed))),
    Family(("random-forest",), "quantile", partial(_trees, baselines.random_forest)),
    Family(("xgboost",), "quantile", partial(_trees, baselines.xgboost)),
    Family(("cisvm",), "standard", partial(_competitor, lambda one: CisvmLearner(one.rows, seed=one.seed))),
    Family((DEFAULT, ABLATED), "quantile", _default),
    Family(("cddl",), "standard", partial(_competitor, lambda one: CddlLearner(one.rows))),
    Family(("logistic", "tuned-threshold"), "quantile", _linear),
    Family(("nsglp",), "standard", partial(_competitor, lambda one: NsglpLearner(one.rows, seed=one.seed))),
)


def chosen_names(methods: Sequence[str] = (), preset: str = "default") -> tuple[str, ...]:
    """List the entrants that these words mean, or all for none. Under the paper preset "cihl" is as published."""
    if preset not in ("default", "paper"):
        raise InputError(f"There is no preset {preset!r}. Choose default or paper.")
    meanings = {"cshl": FIXED, **({DEFAULT: (PAPER,)} if preset == "paper" else {})}
    for method in methods:
        if method not in (*NAMES, *meanings):
            raise InputError(f"There is no method {method!r} to compare. Choose from cshl, {', '.join(NAMES)}.")
    asked = methods or [name for name in NAMES if preset == "default" or name != ABLATED]
    wanted = {name for method in asked for name in meanings.get(method, (method,))}
    return tuple(name for name in NAMES if name in wanted)


def preset_of(name: str) -> str:
    return "default" if name in (DEFAULT, ABLATED, *BASELINES) else "paper"
