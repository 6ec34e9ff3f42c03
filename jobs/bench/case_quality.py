"""How well the cases match the link farms, on graphs like the demo's with other seeds and budgets."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dist_cs import CascadeGNN, Graph
from dist_cs.data.generate import graph_and_farms
from dist_cs.run import demo
from dist_cs.run.cases import numbered, view_of

BUDGETS = (None, 50, 100, 200, 500)  # with none, the demo's cost settles the queue


def pair_shares(cases: np.ndarray, farms: np.ndarray) -> tuple[float, float]:
    """Of the pairs of farm members, return the share in one case that are of one farm, and the reverse."""
    cases, farms = cases[farms >= 0], farms[farms >= 0]
    one, other = np.triu_indices(len(farms), 1)
    together, alike = cases[one] == cases[other], farms[one] == farms[other]
    return float(alike[together].mean()), float(together[alike].mean())


def measure(seed: int) -> list[tuple[float, float]]:
    """Return the two shares for each budget."""
    with TemporaryDirectory() as folder:
        graph = demo.write_sites(Path(folder), seed).read_to_fit(None)
    assert isinstance(graph, Graph)
    farms = graph_and_farms(demo.SITES, demo.LINKS, demo.FEATURES, labelled=1.0, seed=seed)[1]
    model = CascadeGNN(cost=demo.COST, workers=1).set_params(**demo.BRIEF).fit(graph)
    view, shares = view_of(graph, model.scores_), []
    for budget in BUDGETS:
        queue, _ = numbered(model, view, model.set_params(budget=budget).queue(graph))
        shares.append(pair_shares(queue["case"].to_numpy(), farms[view.find(queue["id"])]))
    return shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(20, 40), help="1 to 12 chose the settings")
    shares = np.array([measure(seed) for seed in parser.parse_args().seeds])
    print("| Queue | In one case: of one farm | Of one farm: in one case | Graphs with both at 90% |")
    print("| --- | --- | --- | --- |")
    for budget, found in zip(BUDGETS, shares.swapaxes(0, 1), strict=True):
        means = " | ".join(f"{share.mean():.1%} (least {share.min():.0%})" for share in found.T)
        print(f"| {budget or 'By cost'} | {means} | {np.count_nonzero(found.min(axis=1) >= 0.9)} of {len(found)} |")


if __name__ == "__main__":
    main()
