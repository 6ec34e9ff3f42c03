"""The final margins of a prepared graph, which stay on its workers."""

from typing import cast

from dist_cs.cascade.scoring import Scorer
from dist_cs.decision.blend import mix
from dist_cs.gnn.network import Array
from dist_cs.shards import scores
from dist_cs.shards.graph import PreparedGraph


def leave_margins(scorer: Scorer) -> None:
    """Score the graph. A known row's margin comes from the driver, which has it with the row's own fold hidden."""
    known, margins = scorer.known.nodes, mix(scorer.stage_margins(), scorer.model.weights)
    scorer.runner.release()
    scorer.mix_on_workers(scores.MARGINS)
    scores.put(scorer.group, scores.MARGINS, scorer.group.select(known), margins[known])


def every_margin(scorer: Scorer) -> Array:
    leave_margins(scorer)
    return scores.every_margin(scorer.group, cast(PreparedGraph, scorer.model_input.graph).prepared)
