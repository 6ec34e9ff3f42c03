"""The lowest versions that pyproject.toml allows really work. Installing them needs a package index."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]
TOOLS = ("pytest", "hypothesis", "markdown-it-py", "openpyxl", "pandas", "polars")
# Between them these call every library but Ray.
TESTS = (
    "tests/store/test_kept_models.py",
    "tests/read",
    "tests/engine",
    "tests/report",
    "tests/cli/test_flags.py",
    "tests/cli/test_terminal.py",
)
ON_RAY = ("tests/cluster/test_private_ray.py", "tests/cluster/test_faults.py", "tests/cluster/test_prepared.py")
ISOLATE = ROOT.parent / "shared" / "tools" / "loopback-only"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(os.environ.get("UV_OFFLINE")), reason="UV_OFFLINE is set, so nothing can be installed"),
]


def run(*words, **environment):
    result = subprocess.run(words, cwd=ROOT, env={**os.environ, **environment}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def uv(*words):
    return run(sys.executable, "-m", "uv", *words)


@pytest.fixture(scope="module")
def lowest():
    """The lowest version of each dependency that has a wheel for this Python, and the newest of all that they need."""
    wheels = ("--only-binary", ":all:", "--no-binary", "liac-arff")
    plain = ("--no-header", "--no-annotate", "--python", sys.executable)
    pins = uv("pip", "compile", "pyproject.toml", "--resolution", "lowest-direct", *wheels, *plain)
    return dict(pin.split("==") for pin in pins.split())


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="old releases have no wheels for a later Python")
def test_every_lower_bound_can_be_installed_with_the_others(lowest):
    needs = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    bounds = {
        need.name: Version(next(limit.version for limit in need.specifier if limit.operator == ">="))
        for need in needs
        if need.marker is None or need.marker.evaluate()
    }
    assert {name: Version(lowest[name]) for name in bounds} == bounds


def test_saved_models_readers_and_commands_work_with_the_lowest_versions(lowest, tmp_path):
    python = tmp_path / "venv" / "bin" / "python"
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    # Ray stays out, so that nothing can start it where there is a network.
    pins = [f"{name}=={version}" for name, version in lowest.items() if name != "ray"]
    uv("pip", "install", "--python", python, *pins, *TOOLS)
    uv("pip", "install", "--python", python, "--no-deps", "--editable", ROOT)
    run(
        python,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-k",
        "not two_actors",
        *TESTS,
        NUMBA_CACHE_DIR=str(tmp_path / "numba"),
    )


@pytest.mark.skipif(not ISOLATE.exists(), reason="should its private start fail, Ray must find no network")
def test_the_lowest_ray_starts_privately_and_recovers_from_faults(lowest, tmp_path):
    python = tmp_path / "venv" / "bin" / "python"
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", python, "--editable", ROOT, f"ray=={lowest['ray']}", *TOOLS)
    run(ISOLATE, python, "-m", "pytest", "-q", "--tb=short", *ON_RAY, NUMBA_CACHE_DIR=str(tmp_path / "numba"))
