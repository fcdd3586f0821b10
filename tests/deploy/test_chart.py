import base64
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from gateway import __version__
from gateway.config.loader import load_config
from tests.support.kubernetes import api_server
from tests.support.programs import needs

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm"
PROVIDERS = {
    name: {"api": api, "base_url": "http://127.0.0.1:9"}
    for name, api in (("openai", "openai"), ("groq", "openai"), ("anthropic", "anthropic"))
}
EVERYTHING = {
    "podLabels": {"team": "platform"},
    "service": {"annotations": {"example.com/internal": "true"}},
    "serviceAccountName": "gateway",
    "autoscaling": {"enabled": True},
    "redis": {"bundled": {"enabled": True, "storageClass": "fast"}},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True},
    "dashboards": {"enabled": True},
    "env": [{"name": "OTEL_SERVICE_NAME", "value": "gateway"}],
    "nodeSelector": {"pool": "general"},
    "config": {"limits": {"max_depth": 100}, "policies": {"default": {"validate": {"empty": False}}}},
}


def helm(*arguments, values=None, chart=CHART):
    needs("helm")
    command = ["helm", *arguments, chart, "--values", "-"]
    return subprocess.run(command, input=json.dumps(values or {}), text=True, capture_output=True)


def render(values=None, chart=CHART):
    done = helm("template", "gw", values=values, chart=chart)
    assert done.returncode == 0, done.stderr
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(done.stdout) if each}


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["default", "everything"])
def test_the_chart_lints_and_the_gateway_takes_the_config_that_it_mounts(values, tmp_path):
    linted = helm("lint", "--strict", values=values)
    assert linted.returncode == 0, linted.stdout
    objects = render(values)
    for name, value in objects["Secret", "gw-tidegate"]["data"].items():
        (tmp_path / name).write_bytes(base64.b64decode(value))
    (tmp_path / "tidegate.yaml").write_text(objects["ConfigMap", "gw-tidegate"]["data"]["tidegate.yaml"])
    config = load_config(tmp_path / "tidegate.yaml")
    assert config.admin_token.get_secret_value() == (tmp_path / "admin-token").read_text()
    assert config.state.startswith("redis://:" if values else "sqlite:////data/")
    pod = objects["Deployment", "gw-tidegate"]["spec"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] > config.limits.drain_seconds
    assert pod["containers"][0]["image"] == f"tidegate:{__version__}"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicaCount": 2}, "Several replicas need Redis"),
        ({"autoscaling": {"enabled": True}}, "Several replicas need Redis"),
        ({"redis": {"url": "redis://r", "bundled": {"enabled": True}}}, "not both"),
        ({"config": {"admin_token": "in the clear"}}, "config.admin_token is set by the chart"),
        ({"config": {"limits": {"drain_seconds": 5}}}, "Use the drainSeconds value"),
        ({"config": {"providers": PROVIDERS}, "providerOrder": ["openai"]}, "List both in providerOrder"),
        ({"providerOrder": ["opnai"]}, "not in config.providers"),
        ({"replicas": 2}, "replicas"),
    ],
)
def test_values_that_cannot_work_are_a_template_error(values, cause):
    done = helm("template", "gw", values=values)
    assert done.returncode == 1
    assert cause in done.stderr


def test_providers_keep_the_order_that_was_given():
    objects = render({"config": {"providers": PROVIDERS}, "providerOrder": ["openai", "groq"]})
    providers = yaml.safe_load(objects["ConfigMap", "gw-tidegate"]["data"]["tidegate.yaml"])["providers"]
    assert list(providers.items()) == list(PROVIDERS.items())


def test_values_without_a_provider_order_render():
    assert render({"config": {"providers": {"openai": PROVIDERS["openai"]}}, "providerOrder": None})


def test_secrets_by_reference_leave_no_secret_in_the_release():
    objects = render({"secrets": {"existing": "ours", "extra": ["providers"]}, "redis": {"url": "redis://r:6379"}})
    assert not any(kind in ("Secret", "PersistentVolumeClaim") for kind, _ in objects)
    sources = objects["Deployment", "gw-tidegate"]["spec"]["template"]["spec"]["volumes"][0]["projected"]["sources"]
    assert [source["secret"]["name"] for source in sources[1:]] == ["ours", "providers"]


def test_the_chart_and_its_package_hold_the_rules_and_the_dashboards(tmp_path):
    needs("helm")
    subprocess.run(["helm", "package", CHART, "--destination", tmp_path], check=True, capture_output=True)
    rules = yaml.safe_load((ROOT / "dashboards/rules.yml").read_text())
    boards = {file.name: file.read_text() for file in (ROOT / "dashboards/grafana").iterdir()}
    for chart in (CHART, *tmp_path.glob("*.tgz")):
        objects = render(EVERYTHING, chart)
        assert objects["PrometheusRule", "gw-tidegate"]["spec"] == rules
        assert objects["ConfigMap", "gw-tidegate-dashboards"]["data"] == boards
    assert chart.suffix == ".tgz"
    # `kubectl apply` copies an object into an annotation, which may have 256 KiB.
    assert len(json.dumps(objects["ConfigMap", "gw-tidegate-dashboards"])) < 256 * 1024


@pytest.mark.parametrize("part", ["prometheusRule", "dashboards"])
def test_a_clone_without_links_is_a_template_error(part, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "helm", symlinks=True)
    for link in list((chart / "files").iterdir()):
        target = link.readlink()
        link.unlink()
        link.write_text(str(target))
    done = helm("template", "gw", values={part: {"enabled": True}}, chart=chart)
    assert done.returncode == 1
    assert "core.symlinks" in done.stderr


def custom_resource(kind):
    """The Prometheus Operator's kind, without its schema."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    }


@pytest.mark.slow
def test_a_real_api_server_accepts_the_chart_under_the_restricted_pod_standard(tmp_path, monkeypatch):
    with api_server(tmp_path) as kubeconfig:
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
        monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "cache"))

        def kubectl(command, *objects):
            flags = ["--filename", "-", "--validate=strict", "--warnings-as-errors"] if objects else []
            text = yaml.safe_dump_all(objects)
            done = subprocess.run(["kubectl", *command.split(), *flags], input=text, text=True, capture_output=True)
            assert done.returncode == 0, done.stderr
            return done.stdout

        kubectl("apply", custom_resource("ServiceMonitor"), custom_resource("PrometheusRule"))
        kubectl("wait --for condition=Established --all crd")
        kubectl("label namespace default pod-security.kubernetes.io/warn=restricted")
        for values in ({}, EVERYTHING):
            kubectl("create --dry-run=server", *render(values).values())

        secrets = []
        for values in ({}, EVERYTHING):
            done = helm("upgrade", "--install", "gw", values=values)
            assert done.returncode == 0, done.stderr
            secrets.append(kubectl("get secret gw-tidegate --output jsonpath={.data}"))
        assert secrets[0] == secrets[1]


def test_the_bundled_redis_can_run_on_the_gateways_nodes():
    placing = {"nodeSelector": {"pool": "llm"}, "tolerations": [{"key": "llm", "operator": "Exists"}]}
    objects = render({"redis": {"bundled": {"enabled": True}}, **placing}).values()
    pods = [each["spec"]["template"]["spec"] for each in objects if "template" in each.get("spec", {})]
    assert [{name: pod[name] for name in placing} for pod in pods] == [placing] * 2
