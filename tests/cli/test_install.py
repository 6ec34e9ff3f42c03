"""The package works away from the checkout. Its dependencies are borrowed, so that nothing needs the network."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.cli.support import python, read_metrics

ROOT = Path(__file__).resolve().parents[2]


def check(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def git(*arguments, cwd):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return check(subprocess.run(["git", *identity, *arguments], cwd=cwd, capture_output=True, text=True))


@pytest.fixture
def source(tmp_path):
    """The files that git does not ignore, as they are now."""
    names = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")
    for name in filter(lambda name: (ROOT / name).is_file(), names):
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "source" / name)
    return tmp_path / "source"


def wheel(source):
    check(python("-m", "build", "--no-isolation", source))  # by way of the sdist, which is so tested too
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    for command in (["init"], ["add", "."], ["commit", "--message", "Snapshot"]):
        git(*command, cwd=source)
    return f"git+{source.as_uri()}"


def test_xgboost_is_required_under_the_name_that_users_have_it_under():
    """Any other build has the same files under another name, and pip would write them over the user's."""
    needs = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    assert [(need.name, need.marker) for need in needs if "xgboost" in need.name] == [("xgboost", None)]


@pytest.mark.slow
@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_installed_command_runs_the_demo(package, source, tmp_path):
    site = tmp_path / "site"
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    check(python("-m", "pip", "install", *offline, "--target", site, package(source)))
    shutil.rmtree(source)
    assert (site / "dist_cs" / "py.typed").exists()

    # The checkout's editable install would quietly supply any module that the package left out.
    def modules(root):
        return {path.relative_to(root) for path in (root / "dist_cs").rglob("*.py")}

    assert modules(site) == modules(ROOT)

    away = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    assert check(python("-c", "import dist_cs; print(dist_cs.__file__)", **away)).startswith(str(site))
    printed = check(python(site / "bin" / "dist-cs", "demo", "--out", "demo", **away))

    linked, alone, table = (read_metrics(tmp_path / "demo" / part) for part in ("", "features-only", "table"))
    gain = linked["splits"]["test"]["auroc"] - alone["splits"]["test"]["auroc"]
    assert gain > 0.03
    assert f"{gain:+.3f}" in printed
    assert "generated" in printed
    assert "200 got the very score of the batch" in printed
    assert linked["run"]["workers"] == 2
    cards, own = (read_metrics(tmp_path / "demo" / part) for part in ("transactions", "transactions-features-only"))
    assert cards["splits"]["test"]["auroc"] > own["splits"]["test"]["auroc"] + 0.1
    bank, own = (read_metrics(tmp_path / "demo" / part) for part in ("database", "database-payments-only"))
    assert bank["splits"]["test"]["auroc"] > own["splits"]["test"]["auroc"] + 0.05
    assert table["splits"]["test"]["auroc"] > 0.95
