"""What can be checked of the cluster files without machines."""

import click
import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config
from scripts import ROOT

from cgpi_ray.cluster.provider import OnPremisesProvider
from cgpi_ray.execution.cluster.capacity import cloud_limit, fair_share


def config(name, **provider):
    loaded = yaml.safe_load((ROOT / "cluster" / name).read_text())
    loaded["provider"] |= provider
    return prepare_config(loaded)


@pytest.mark.parametrize("name", ["cpu.yaml", "gpu.yaml", "aws.yaml"])
def test_rays_schema_accepts_it(name):
    validate_config(config(name))
    assert config(name)["auth_mode"] == "token"
    assert all((ROOT / path).exists() for path in config(name)["file_mounts"].values())


def test_aws_opens_only_ssh_and_grows_with_spot_workers():
    aws = config("aws.yaml")
    assert [(rule["FromPort"], rule["ToPort"]) for rule in aws["provider"]["security_group"]["IpPermissions"]] == [
        (22, 22)
    ]
    assert aws["available_node_types"]["cpu_spot"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert (cloud_limit(aws, {"CPU": 1}), cloud_limit(aws, {"CPU": 1, "GPU": 0.25})) == (2 + 8 * 16, 0)
    aws["available_node_types"]["gpu"]["max_workers"] = 2
    assert cloud_limit(aws, {"CPU": 1, "GPU": 0.25}) == 8


def test_a_half_filled_file_is_refused():
    with pytest.raises(click.ClickException, match="set head_ip"):
        OnPremisesProvider.bootstrap_config(config("cpu.yaml", worker_ips=["10.88.0.2"]))
    with pytest.raises(click.ClickException, match="set ssh_user"):
        OnPremisesProvider.bootstrap_config(config("cpu.yaml", head_ip="10.88.0.1"))


@pytest.mark.parametrize(
    ("cores", "others", "share"), [(8, [], 8), (8, [100], 4), (8, [1], 7), (9, [100, 0], 6), (1, [5, 5], 1)]
)
def test_sweeps_share_cores_equally_unless_one_needs_fewer(cores, others, share):
    assert fair_share(cores, others) == share
