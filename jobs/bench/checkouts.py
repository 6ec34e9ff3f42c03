"""Run whole commands in processes of their own, and measure them."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import dist_cs
from ledger import Row

HERE = Path(dist_cs.__file__).parents[1]


def measured(words: Sequence[object], folder: Path) -> Row:
    """Run Python in a folder whose packages come first, and return its CPU seconds, seconds and peak bytes.

    The peak is that of its largest process, and is never below that of the caller.
    """
    line, environment = [sys.executable, *map(str, words)], os.environ | {"PYTHONPATH": str(folder)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or no cache of bytecode would ever be warm
    environment.pop("RAY_ADDRESS", None)  # as a submitted job too, it measures this machine
    began = time.perf_counter()
    with subprocess.Popen(line, cwd=folder, env=environment, stdout=sys.stderr) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(line)}")
    return {"cpu": used.ru_utime + used.ru_stime, "seconds": time.perf_counter() - began, "peak": 1024 * used.ru_maxrss}


@dataclass(frozen=True)
class Checkout:
    """One version of the package."""

    name: str
    source: Path
    work: Path

    def run(self, *words: object, out: str | None = None, start: Sequence[str] = ("-m", "dist_cs")) -> Row:
        """Return the measures of one command, and the test figures in its folder `out`."""
        if out is None:
            return measured([*start, *words], self.source)
        row = measured([*start, *words, "--out", self.folder(out), "--overwrite"], self.source)
        test = json.loads((self.folder(out) / "metrics.json").read_text())["splits"]["test"]
        return row | {"auroc": test["auroc"], "auprc": test["auprc"]}

    def folder(self, name: str) -> Path:
        return self.work / self.name / name
