"""docker-compose.yml without Docker: its schema, its safeguards, and its services as local processes."""

import io
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.processes import Process, free_port
from tests.support.stack import API_KEY, REDIS_PASSWORD
from tests.support.waiting import PATIENCE, until

ROOT = Path(__file__).parents[2]
COMPOSE = ROOT / "docker-compose.yml"
SERVICES = yaml.safe_load(COMPOSE.read_text())["services"]
SECRETS = {"REDIS_PASSWORD": REDIS_PASSWORD, "DOCFERRY_API_TOKEN": "t" * 64, "DOCFERRY_FLOWER_PASSWORD": "f" * 64}
VARIABLE = re.compile(r"\$\{(\w+):([-?])([^}]*)\}")


class Deployment:
    """Runs a profile's services. Only host names, ports and the paths of volumes differ from the file's."""

    def __init__(self, stack, profile, **dotenv):
        self.stack, self.dotenv = stack, SECRETS | dotenv
        self.ports = {port: str(free_port()) for port in ("6379", "8000", "5555", "8765")}
        self.services = {name: each for name, each in SERVICES.items() if profile in each.get("profiles", [profile])}

    def up(self):
        for name, service in self.services.items():
            for needed in service.get("depends_on", {}):
                self.wait_until_healthy(needed)
            log = self.stack.folder / f"{name}.log"
            self.stack.processes.append(Process(self._local(name, service["command"]), log, **self._place(name)))
        for name in self.services:
            self.wait_until_healthy(name)

    def process(self, name):
        return next(process for process in self.stack.processes if process.name == name)

    def is_healthy(self, name):
        kind, *command = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return self.execute(name, *command).returncode == 0

    def wait_until_healthy(self, name):
        until(lambda: self.is_healthy(name) or self.process(name).status == "exited")
        assert self.process(name).status == "running"

    def execute(self, name, *command):
        return subprocess.run(self._local(name, command), capture_output=True, timeout=PATIENCE, **self._place(name))

    def _place(self, name):
        settings = self.services[name].get("environment", {})
        image = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": str(self.stack.folder / name)}
        values = self._local(name, settings.values())
        return {"env": image | dict(zip(settings, values, strict=True)), "cwd": self._local(name, ["/data"])[0]}

    def _local(self, name, texts):
        mounts = {target: source for source, target, *_ in (each.split(":") for each in SERVICES[name]["volumes"])}
        hosts = rf"0\.0\.0\.0|(?<=[/@])(?:{'|'.join(SERVICES)})(?=:\d)"

        def replace(match):
            if match["port"]:
                return self.ports[match["port"]]
            if match["host"]:
                return "127.0.0.1"
            source = mounts[match["path"]]
            local = self.stack.folder / "volumes" / source
            if source.startswith("./"):
                local.parent.mkdir(parents=True, exist_ok=True)
                # Redis would listen on every interface, as it does in its container.
                local.write_text(self._local(name, [(ROOT / source).read_text()])[0] + "bind 127.0.0.1\n")
            else:
                local.mkdir(parents=True, exist_ok=True)
            return str(local)

        pattern = rf"\b(?P<port>{'|'.join(self.ports)})\b|(?P<host>{hosts})|(?P<path>{'|'.join(mounts)})"
        return [VARIABLE.sub(self._variable, re.sub(pattern, replace, text)) for text in texts]

    def _variable(self, match):
        name, kind, fallback = match.groups()
        return self.dotenv[name] if kind == "?" else self.dotenv.get(name, fallback)

    def convert(self, document):
        """Returns the Markdown that the job API serves."""
        headers = {"Authorization": f"Bearer {SECRETS['DOCFERRY_API_TOKEN']}"}
        with httpx.Client(base_url=f"http://127.0.0.1:{self.ports['8000']}/v1", timeout=90, trust_env=False) as api:
            assert api.get("/jobs").status_code == 401
            api.headers.update(headers)
            job = api.post("/jobs", data={"to": "markdown"}, files={"file": ("tides.pdf", document.read_bytes())})
            path = f"/jobs/{job.raise_for_status().json()['id']}"
            assert api.get(path, params={"wait": PATIENCE}).json()["status"] == "succeeded"
            return zipfile.ZipFile(io.BytesIO(api.get(f"{path}/result").content)).read("document.md").decode()


def test_the_file_follows_composes_own_schema():
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec", COMPOSE]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_nothing_is_open_and_no_password_has_a_default():
    published = {name for name, service in SERVICES.items() if "ports" in service}
    assert published == {"api", "flower", "sandbox-api", "sandbox-flower"}
    assert all(port.startswith("${PUBLISH_ON:-127.0.0.1}:") for name in published for port in SERVICES[name]["ports"])
    assert {kind for name, kind, _ in VARIABLE.findall(COMPOSE.read_text()) if name in SECRETS} == {"?"}
    example = dict(re.findall(r"^(\w+)=(.*)", (ROOT / ".env.example").read_text(), re.MULTILINE))
    assert {example[name] for name in (*SECRETS, "PDFCRAFT_API_KEY")} == {""}
    assert SERVICES["worker"]["profiles"] == [example["COMPOSE_PROFILES"]]


def test_the_real_key_and_the_sandbox_never_meet():
    assert [name for name, service in SERVICES.items() if "${PDFCRAFT_API_KEY" in str(service)] == ["worker"]
    for name, service in SERVICES.items():
        if name.startswith("sandbox"):
            assert "${PDFCRAFT" not in str(service)
            assert "env_file" not in service
            for part in ("profiles", "networks", "volumes"):
                assert not set(service[part]) & set(SERVICES["worker"][part])


def test_the_image_is_built_from_a_whole_package_and_runs_as_a_user(tmp_path):
    dockerfile = (ROOT / "ops" / "Dockerfile").read_text()
    admitted = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    (source := tmp_path / "src").mkdir()
    for *names, target in map(str.split, re.findall(r"^COPY (?!--from)(.+)", dockerfile, re.MULTILINE)):
        for name in names:
            assert name in admitted
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, source / target, symlinks=True)
            else:
                shutil.copy(ROOT / name, source / target)

    for needed in ("docferry/tasks/chain.py", "docferry/workers/supervisor.py", "constraints.txt", "README.md"):
        assert (source / needed).resolve(strict=True).is_relative_to(source.resolve())
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)\n(.*?)(?=^FROM|\Z)", dockerfile, re.MULTILINE | re.DOTALL))
    for service in SERVICES.values():
        assert "USER 10001" in stages[service["build"]["target"]] if "build" in service else service["user"] == "redis"


@pytest.mark.parametrize("profile", ["live", "sandbox"])
def test_a_profile_converts_a_document_through_the_job_api(embedded, profile):
    # The test's own sandbox plays the real service, whose key and URL are in .env under either profile.
    real = embedded.sandbox
    real.configure(convert=True)
    deployment = Deployment(embedded, profile, PDFCRAFT_API_KEY=API_KEY, PDFCRAFT_BASE_URL=real.base_url)
    worker, api, flower = (f"{profile}-{name}".removeprefix("live-") for name in ("worker", "api", "flower"))
    deployment.up()

    assert "The tide turns" in deployment.convert(embedded.document(text="The tide turns"))
    assert (real.stats().api_requests == 0) if profile == "sandbox" else (real.stats().charges == 1)
    page = f"http://127.0.0.1:{deployment.ports['5555']}/conversions"
    assert httpx.get(page, trust_env=False).status_code == 401
    assert httpx.get(page, auth=("me", SECRETS["DOCFERRY_FLOWER_PASSWORD"]), trust_env=False).status_code == 200
    examined = deployment.execute(api, "docferry", "doctor")
    assert (examined.returncode, b"Fix:" in examined.stdout) == (0, False), examined.stdout

    for name in (worker, flower, api, "redis"):
        deployment.process(name).terminate()
        assert not deployment.is_healthy(name)
