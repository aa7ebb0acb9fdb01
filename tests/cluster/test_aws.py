"""cluster.yaml through Ray's own AWS provider, against moto."""

import botocore.client
import pytest
from moto import mock_aws
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.util import prepare_config
from ruamel.yaml import YAML
from tests.cluster.lab import REPOSITORY


def load(name):
    return YAML(typ="safe").load(REPOSITORY / name)


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """Each request to the mock cloud, as (IAM action, parameters)."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    made, send = [], botocore.client.BaseClient._make_api_call

    def record(client, operation, parameters):
        made.append((f"{client.meta.service_model.service_name}:{operation}", parameters))
        return send(client, operation, parameters)

    monkeypatch.setattr(botocore.client.BaseClient, "_make_api_call", record)
    with mock_aws():
        yield made


def test_the_heads_role_allows_what_the_autoscaler_does_and_no_more(calls):
    config = AWSNodeProvider.bootstrap_config(prepare_config(load("cluster.yaml")))
    assert not [action for action, _ in calls if action.startswith("iam:")]
    template = load("cluster/aws-role.yaml")
    profile = template["Resources"]["Profile"]["Properties"]["InstanceProfileName"]
    types = {name: kind["node_config"] for name, kind in config["available_node_types"].items()}
    assert types["head"]["IamInstanceProfile"] == {"Name": profile}

    calls.clear()
    head = AWSNodeProvider(config["provider"], config["cluster_name"])
    for kind in ("worker", "gpu"):
        head.create_node(types[kind], {"ray-node-type": "worker"}, 1)
    workers = head.non_terminated_nodes({})
    assert len(workers) == 2
    head.set_node_tags(workers[0], {"ray-node-status": "up-to-date"})
    head.internal_ip(workers[0])
    head.terminate_nodes(workers)
    assert head.non_terminated_nodes({}) == []

    (policy,) = template["Resources"]["Role"]["Properties"]["Policies"]
    allowed = {action for one in policy["PolicyDocument"]["Statement"] for action in one["Action"]}
    assert {action for action, _ in calls} == allowed
    tag = {"Key": "ray-cluster-name", "Value": template["Parameters"]["ClusterName"]["Default"]}
    for started in (parameters for action, parameters in calls if action == "ec2:RunInstances"):
        assert tag in started["TagSpecifications"][0]["Tags"]
        assert "IamInstanceProfile" not in started  # It would need iam:PassRole.
