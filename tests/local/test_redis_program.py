"""The embedded Redis and ops/setup take a server that is new enough, wherever on PATH it is."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from docferry.errors import ConfigurationError
from docferry.local import redis_program

ROOT = Path(__file__).parents[2]
OLD = "echo 'Redis server v=6.0.16 sha=00000000:0 malloc=jemalloc-5.2.1 bits=64 build=a3fdef44459b3ad6'"


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def programs(tmp_path):
    """A folder to be the whole PATH, with an old Redis in it."""
    return program(tmp_path / "bin" / "redis-server", OLD).parent


@pytest.fixture
def good():
    return f'exec {redis_program.find()} "$@"'


def test_commands_use_valkey_beside_an_old_redis(embedded, programs, good):
    program(programs / "valkey-server", good)
    findings = embedded.report("doctor", PATH=programs)["findings"]
    assert [each["level"] for each in findings if each["check"] == "version"] == ["ok"]


def test_a_good_redis_is_found_behind_an_old_one_and_a_broken_one(programs, good, tmp_path, monkeypatch):
    broken = program(tmp_path / "broken" / "redis-server", "exit 127")
    monkeypatch.setenv("PATH", f"{programs}:{broken.parent}:{tmp_path / 'later'}")
    with pytest.raises(ConfigurationError, match=r"is version 6\.0\.16, and .* doesn't run\. Install one"):
        redis_program.find()

    later = program(tmp_path / "later" / "redis-server", good)
    assert redis_program.find() == str(later)


def need_redis(programs, candidate, installs=OLD):
    """Set-up's function, in a copy of the project where the package manager is a stand-in."""
    root = programs.parent
    (root / "ops").mkdir()
    shutil.copy(ROOT / "ops" / "setup", root / "ops")
    program(root / ".venv" / "bin" / "python", f'PYTHONPATH={ROOT} exec {sys.executable} "$@"')
    for name in ("dirname", "env", "cp"):
        (programs / name).symlink_to(shutil.which(name))
    program(programs / "id", "echo 0")
    program(programs / "apt-cache", f"echo '  Candidate: {candidate}'")
    package = program(root / "package", installs)
    program(programs / "apt-get", f'echo "$1" >>{root}/apt; [ "$1" = update ] || cp {package} {programs}/redis-server')
    (root / "apt").touch()
    command = [shutil.which("bash"), "-c", f"set -euo pipefail; source {root}/ops/setup; need_redis"]
    result = subprocess.run(command, env={"PATH": str(programs)}, capture_output=True, text=True)
    return result.returncode, "install" in (root / "apt").read_text(), result.stderr


def test_set_up_is_content_with_valkey_beside_an_old_redis(programs, good):
    program(programs / "valkey-server", good)
    assert need_redis(programs, "5:6.0.16-1ubuntu1") == (0, False, "")


def test_set_up_replaces_an_old_redis_where_the_system_has_a_good_one(programs, good):
    assert need_redis(programs, "5:7.0.15-1", installs=good)[:2] == (0, True)


def test_set_up_installs_no_old_package_and_gives_the_manuals_commands(programs):
    status, installed, said = need_redis(programs, "5:6.0.16-1ubuntu1")
    assert (status, installed, "package is 6.0.16" in said) == (1, False, True)
    commands = said.split("\n\n")[1]
    assert "https://packages.redis.io/deb" in commands
    assert commands in (ROOT / "docs" / "commands.md").read_text()
