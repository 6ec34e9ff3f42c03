"""Speed, scale and memory, as ratios within one run. Give it a machine that is doing nothing else.

    python jobs/bench/speed.py GRAPHS --out DIR [--only PART...]

GRAPHS holds the folders tolokers and cnr-2000. The peers need the `bench` extra. Each finished measure is kept in
DIR, so a second run goes on where the first stopped.
"""

import argparse
import io
import os
import platform
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import speed_rivals as rivals
import speed_scale as scale
from dist_cs.store.location import Location
from ledger import Ledger, Row, markdown
from speed_cases import ARCS, Case, cnr_2000, generated, tolokers

SMALL, LARGE = "UK2007's size", "ten times that"
Line = tuple[str, str, str, str]
"""The measure, the graph, the figure, and the times or sizes behind it."""


class Benchmark:
    """Each public method is one part, which yields lines of the table."""

    def __init__(self, ledger: Ledger, graphs: str, size: float, epochs: int | None) -> None:
        self._ledger, self._size, self._epochs = ledger, size, epochs
        self._cases: dict[str, Callable[[], Case]] = {
            "Tolokers": cache(partial(tolokers, graphs)),
            "cnr-2000": cache(partial(cnr_2000, graphs)),
            SMALL: partial(generated, size),
            LARGE: partial(generated, 10 * size),
        }

    def sweeps(self) -> Iterator[Line]:
        for graph in self._cases:
            row = self._measure(rivals.sweeps, graph)
            peers = {name: row[name] for name in ("scipy", "torch") if name in row}
            for sweep in ("forward", "adjoint"):
                ours = {name: row[f"{sweep} {name}"] for name in ("relu", "tanh")}
                ratios = ", ".join(f"{seconds / min(peers.values()):.2f}x" for seconds in ours.values())
                yield (
                    f"{sweep.capitalize()} sweep / faster sparse product (ReLU, tanh)",
                    graph,
                    ratios,
                    _ms(ours | peers),
                )

    def epochs(self) -> Iterator[Line]:
        for graph in ("Tolokers", SMALL):
            row = self._measure(rivals.epochs, graph)
            for peer, title in (("pyg", "PyG MessagePassing"), ("factored", "hand-factored PyTorch")):
                yield f"Epoch against {title}", graph, *_faster(row, "ours", peer)

    def quality(self) -> Iterator[Line]:
        for graph in ("Tolokers", SMALL):
            row = self._measure(rivals.time_to_quality, graph)
            figure, times = _faster(row, "ours", "sage") if row["ours"] else ("not reached", "")
            detail = f"{times}; AUROC {row['ours auroc']:.3f} ({row['stage']}) against {row['sage auroc']:.3f}"
            yield "Time to GraphSAGE's best validation AUROC", graph, figure, detail

    def parallel(self) -> Iterator[Line]:
        yield "Epoch on two threads against one", SMALL, *_faster(self._measure(scale.threads, SMALL), "2", "1")
        yield "Epoch on two actors against one", LARGE, *_faster(self._measure(scale.on_actors, LARGE), "2", "1")

    def growth(self) -> Iterator[Line]:
        sizes = [self._size * times for times in (1, 3, 10)]
        row = self._ledger.once(partial(scale.growth, sizes), measure="growth", size=self._size)
        _plot(row, self._ledger.folder / "scaling.png")
        ours, theirs = (row[name][-1] / row[name][0] for name in ("epoch", "scipy"))
        yield "Epoch time, large / small", "both sizes", f"{ours:.1f}x", f"SciPy's product grows {theirs:.1f}x"

    def memory(self) -> Iterator[Line]:
        shortened = [] if self._epochs is None else ["--epochs", str(self._epochs)]
        for graph, flags in ((SMALL, ["--workers", "2"]), (LARGE, shortened)):
            row = self._measure(scale.whole_fit, graph, *flags)
            detail = f"{row['seconds']:.0f} s, test AUROC {row['auroc']:.3f}"
            yield " ".join(["Peak memory of a default fit", *flags]), graph, f"{row['bytes'] / 1e9:.2f} GB", detail

    def actors(self) -> Iterator[Line]:
        row = self._measure(scale.actor_memory, LARGE)
        detail = f"{row['4'] / 1e9:.2f} GB against {row['1'] / 1e9:.2f} GB"
        yield "Largest actor's memory above idle, 4 actors / 1", LARGE, f"{row['4'] / row['1']:.2f}x", detail

    def start(self) -> Iterator[Line]:
        row = self._ledger.once(scale.start_up, measure="start")
        detail = _ms({name: row[name] for name in ("help", "numpy")})
        yield "`dist-cs --help` / importing NumPy", "", f"{row['help'] / row['numpy']:.1f}x", detail

    def traffic(self) -> Iterator[Line]:
        row = self._measure(scale.traffic, "cnr-2000")
        for count, messages, size, most in zip(*(row[name] for name in scale.TRAFFIC), strict=True):
            figure = f"{size / 1e6:.2f} MB in {messages} messages"
            yield f"Traffic of a sweep, {count} partitions", "cnr-2000", figure, f"at most {most / 1e6:.2f} MB into one"

    def _measure(self, function: Callable[..., dict[str, Any]], graph: str, *args: str) -> Row:
        key = {"measure": function.__name__, "graph": graph, "size": self._size, "flags": list(args)}
        return self._ledger.once(lambda: function(self._cases[graph](), *args), **key)


PARTS = [name for name in vars(Benchmark) if not name.startswith("_")]


def _ms(seconds: dict[str, float]) -> str:
    return ", ".join(f"{name} {1000 * value:,.1f} ms" for name, value in seconds.items())


def _faster(row: Row, fast: str, slow: str) -> tuple[str, str]:
    return f"{row[slow] / row[fast]:.2f}x faster", f"{row[fast]:.3g} s against {row[slow]:.3g} s"


def _plot(row: Row, file: Location) -> None:
    figure, picture = Figure(figsize=(6, 3.6), layout="constrained"), io.BytesIO()
    axes, arcs = figure.subplots(), [ARCS * times / 1e6 for times in row["times"]]
    axes.plot([0, arcs[-1]], [0, arcs[-1] / arcs[0]], ":", color="grey", label="In proportion to the arcs")
    for name, label in (("epoch", "A training epoch"), ("scipy", "SciPy's sparse product")):
        axes.plot(arcs, [seconds / row[name][0] for seconds in row[name]], "o-", label=label)
    axes.set(xlabel="Arcs (millions)", ylabel="Time / time on the smallest graph", xlim=0, ylim=0)
    axes.legend(frameon=False)
    figure.savefig(picture, format="png", dpi=110)
    file.write(picture.getvalue())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs", metavar="GRAPHS")
    parser.add_argument("--out", required=True)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--size", type=float, default=1.0, help="of the generated graphs, as a share of the full")
    parser.add_argument("--epochs", type=int, help="the most for a network in the large fit, to shorten it")
    args = parser.parse_args()
    os.environ.pop("RAY_ADDRESS", None)  # as a submitted job too, it measures this machine
    warnings.simplefilter("ignore")
    if find_spec("torch"):
        import torch

        torch.set_num_threads(1)
    elif {"epochs", "quality"} & set(args.only):
        parser.error("the parts epochs and quality need PyTorch Geometric: pip install '.[bench]'")
    ledger = Ledger(args.out)
    benchmark = Benchmark(ledger, args.graphs, args.size, args.epochs)
    with threadpool_limits(1):
        lines = [line for part in args.only for line in getattr(benchmark, part)()]
    machine = f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores"
    ledger.publish(f"{machine}\n\n{markdown(['Measure', 'Graph', 'Result', 'Behind it'], lines)}")


if __name__ == "__main__":
    main()
