"""cluster.yaml, as Ray's launcher would see it. Nothing in it is run."""

import json
from pathlib import Path

import pytest
import yaml

import dist_cs

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def config():
    from ray.autoscaler._private.util import prepare_config

    return prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))


def test_it_follows_rays_schema(config):
    from jsonschema import ValidationError
    from ray.autoscaler._private.util import validate_config

    validate_config(config)
    with pytest.raises(ValidationError):
        validate_config({**config, "max_wrokers": 1})


def test_the_head_holds_no_partition_and_spot_workers_start_from_none(config):
    types = dict(config["available_node_types"])
    head = types.pop(config["head_node_type"])
    assert head["resources"] == {"CPU": 0}
    assert "InstanceMarketOptions" not in head["node_config"]
    (workers,) = types.values()
    assert workers["min_workers"] == 0 < workers["max_workers"]
    assert workers["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}


def test_none_of_rays_open_defaults_is_left(config):
    assert config["auth_mode"] == "token"
    assert all(one["node_config"]["SecurityGroupIds"] for one in config["available_node_types"].values())
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert "0.0.0.0" not in json.dumps(config)
    assert "ray-wheels/latest" not in json.dumps(config)


@pytest.mark.parametrize("commands", ["head_setup_commands", "worker_setup_commands"])
def test_every_machine_gets_the_pinned_libraries_and_then_the_newest_wheel(config, commands):
    libraries, package = (line.split() for line in config[commands] if "pip install" in line)
    assert "--no-deps" in libraries  # so pip chooses no version
    assert f"--output-file {config['file_mounts'][libraries[-1]]}" in (ROOT / "Makefile").read_text()
    assert {"--no-deps", "--force-reinstall"} <= set(package)
    assert config["file_mounts"][package[-1]] == f"dist/dist_cs-{dist_cs.__version__}-py3-none-any.whl"


def test_every_machine_has_a_role_and_the_workers_not_that_of_the_head(config):
    roles = [one["node_config"]["IamInstanceProfile"]["Name"] for one in config["available_node_types"].values()]
    assert len(set(roles)) == len(roles) == 2
