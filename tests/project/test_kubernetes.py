"""ops/kubernetes.yaml without a cluster: its schema, and its containers as local processes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml

from tests.support.processes import Process, free_port, is_listening
from tests.support.s3 import ACCESS_KEY, SECRET_KEY, bucket, server  # noqa: F401
from tests.support.stack import API_KEY
from tests.support.waiting import PATIENCE, until
from tests.web.calls import WEBHOOK_SECRET, Api, ok

EXAMPLE = (Path(__file__).parents[2] / "ops" / "kubernetes.yaml").read_text()


class Pod:
    """Runs a Deployment's container. Its secrets come only from the files that its volume lists."""

    def __init__(self, stack, spec, env, secrets):
        (self.container,), (volume,) = spec["containers"], spec["volumes"]
        self.grace = spec["terminationGracePeriodSeconds"]
        self.folder = stack.folder / self.container["name"]
        (mount := self.folder / "secrets").mkdir(parents=True)
        for item in volume["secret"]["items"]:
            (mount / item["path"]).write_text(secrets[item["key"]] + "\n")
        env = env | {each["name"]: each["value"] for each in self.container["env"]}
        mount_path = self.container["volumeMounts"][0]["mountPath"]
        self.env = {name: re.sub(f"^{mount_path}", str(mount), value) for name, value in env.items()}
        self.env |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": str(self.folder)}
        self.process = Process(self.container["command"], self.folder / "pod.log", self.env, self.folder)
        stack.processes.append(self.process)

    def passes_its_probes(self):
        assert self.process.ready(), self.process.logs()
        return all(self.passes(probe) for name, probe in self.container.items() if name.endswith("Probe"))

    def passes(self, probe):
        if "exec" in probe:
            command = probe["exec"]["command"]
            return subprocess.run(command, env=self.env, cwd=self.folder, timeout=PATIENCE).returncode == 0
        port, url = probe["httpGet"]["port"], "http://127.0.0.1:{port}{path}".format(**probe["httpGet"])
        return is_listening(port) and httpx.get(url, timeout=PATIENCE, trust_env=False).status_code == 200


def test_the_example_follows_the_schema_of_kubernetes():
    for resource in yaml.safe_load_all(EXAMPLE):
        kubernetes_validate.validate(resource, "1.37", strict=True)
    misspelled = yaml.safe_load(EXAMPLE.split("---")[1].replace("liveness", "liveliness"))
    with pytest.raises(kubernetes_validate.ValidationError, match="livelinessProbe"):
        kubernetes_validate.validate(misspelled, "1.37", strict=True)


def test_each_pod_meets_the_restricted_level_and_has_both_probes():
    specs = [each["spec"]["template"]["spec"] for each in yaml.safe_load_all(EXAMPLE) if each["kind"] == "Deployment"]
    assert len(specs) == 3
    for spec in specs:
        (container,), (volume,) = spec["containers"], spec["volumes"]
        assert spec["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        assert container["securityContext"] == {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        assert volume.keys() == {"name", "secret"}
        assert not {"hostNetwork", "hostPID", "hostIPC"} & spec.keys()
        assert {"livenessProbe", "readinessProbe"} <= container.keys()


def test_the_pods_pass_their_probes_convert_through_the_bucket_and_stop_in_time(bucket, stack):  # noqa: F811
    port = free_port()
    local = {"0.0.0.0": "127.0.0.1", "8000": port, "5555": free_port(), "s3://your-bucket": bucket.url}
    example = re.sub("|".join(map(re.escape, local)), lambda match: str(local[match[0]]), EXAMPLE)
    config, *resources = yaml.safe_load_all(example)
    env = {name: value for name, value in server().env_of_clients.items() if "_KEY" not in name} | config["data"]
    env |= {"PDFCRAFT_BASE_URL": stack.sandbox.base_url, "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    secrets = {
        "redis-url": stack.redis.url,
        "aws-credentials": f"[default]\naws_access_key_id={ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}",
        "api-key": API_KEY,
        "webhook-secret": WEBHOOK_SECRET,
        "api-token": "the-token",
        "flower-password": "the-password",
    }
    specs = [each["spec"]["template"]["spec"] for each in resources if each["kind"] == "Deployment"]
    pods = [Pod(stack, spec, env, secrets) for spec in specs]
    for pod in pods:
        until(pod.passes_its_probes)

    headers = {"Authorization": "Bearer the-token"}
    with Api(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=2 * PATIENCE, trust_env=False) as api:
        job = api.ended(ok(api.submit(), 201))
        assert api.get(job["result_url"]).content.startswith(b"PK")
    assert bucket.keys("store/")
    assert [pod.folder.name for pod in pods if (pod.folder / "secrets" / "api-key").exists()] == ["worker"]

    worker, _, _ = pods
    worker.process.freeze()
    liveness = worker.container["livenessProbe"]
    assert not worker.passes(
        {"exec": {"command": [each.replace(" 10 ", " 1 ") for each in liveness["exec"]["command"]]}}
    )
    worker.process.thaw()

    stack.redis.kill()
    assert [pod.passes(pod.container["livenessProbe"]) for pod in pods] == [True] * 3
    assert not worker.passes(worker.container["readinessProbe"])
    stack.redis.start()

    for pod in pods:
        pod.process.process.terminate()
        assert pod.process.wait(pod.grace) == 0
