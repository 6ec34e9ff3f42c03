"""The CIHL paper's study: 15 tables, 13 cost intervals, 5 test points, thirds, 30 repeats.

    python jobs/cost_intervals.py TABLES --out study

TABLES holds nasa/*.arff (label Defective) and uci/*.csv (label `label`). The study goes into a folder of
--out that is named after the code, so a second run of the same code resumes it. The exit status is 1
if the default method misses one of its goals.
"""

import argparse
import logging
import sys

from bench.ledger import code_version
from bench.paper_tables import paper_tables
from dist_cs.errors import InputError
from dist_cs.evaluate.study.entrants import ABLATED, BASELINES, DEFAULT
from dist_cs.evaluate.study.outcomes import Outcomes
from dist_cs.evaluate.study.protocol import REPEATS
from dist_cs.report.study import ranking
from dist_cs.run.compare import compare_job

MOST_COST = 0.695


def goals(outcomes: Outcomes) -> dict[str, bool]:
    cost = outcomes.mean_relative(DEFAULT).mean()
    tallies = [outcomes.tally(DEFAULT, other) for other in outcomes.methods if other not in (DEFAULT, ABLATED)]
    return {
        f"mean relative cost of at most {MOST_COST}": cost <= MOST_COST,
        "cheaper than each baseline": all(cost < outcomes.mean_relative(name).mean() for name in BASELINES),
        "more wins than losses against each other method at each test point": all(
            (tally[:, 0] > tally[:, 2]).all() for tally in tallies
        ),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", metavar="TABLES")
    parser.add_argument("--out", required=True)
    parser.add_argument("--repeats", type=int, default=REPEATS)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--address")
    flags = parser.parse_args()
    if flags.repeats < 1 or (flags.workers is not None and flags.workers < 1):
        parser.error("--repeats and --workers must be 1 or more.")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    try:
        outcomes = compare_job(
            paper_tables(flags.tables),
            f"{flags.out.rstrip('/')}/{code_version()}",
            repeats=flags.repeats,
            workers=flags.workers,
            address=flags.address,
            resume=True,
        )
    except InputError as error:
        parser.error(str(error))
    print(ranking(outcomes))
    met = goals(outcomes)
    for goal, held in met.items():
        print(f"{'met' if held else 'MISSED'}: {goal}")
    return int(not all(met.values()))


if __name__ == "__main__":
    sys.exit(main())
