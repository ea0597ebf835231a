import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from docferry.errors import ConfigurationError
from docferry.sandbox import Remote, Sandbox
from tests.sandbox.customer import member, wait_until


def python(code: str, *arguments: object) -> subprocess.Popen:
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], stdout=subprocess.PIPE, text=True)


def has_ended(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_tasks_links_credit_and_score_outlive_a_kill(own_sandbox, customer_of):
    own_sandbox.configure(credit=2)
    customer = customer_of(own_sandbox)
    link, running, staged = customer.result_url(customer.convert()), customer.start(), customer.stage()
    before = own_sandbox.stats()
    own_sandbox.kill()
    own_sandbox.restart()

    assert own_sandbox.stats() == before
    assert customer.storage.get(link).status_code == 200
    assert customer.launch(staged).status_code == 402
    assert customer.status(running) == "running"
    own_sandbox.configure(hold=False)
    wait_until(lambda: customer.status(running) == "succeeded")
    assert member(customer.result(running)) == "A short letter.\n"


def test_a_taken_folder_or_port_is_named(sandbox, tmp_path):
    with pytest.raises(ConfigurationError, match="another sandbox is using"):
        Sandbox(sandbox.data_dir).start()
    with pytest.raises(ConfigurationError, match=f"Can't listen on port {sandbox.port} of 127.0.0.1"):
        Sandbox(tmp_path, sandbox.port).start()


def test_a_server_that_ends_as_it_starts_is_reported(tmp_path):
    (tmp_path / "sandbox.sqlite").write_text("This is no database.")
    with pytest.raises(ConfigurationError, match="The sandbox didn't start"):
        Sandbox(tmp_path).start()


def test_the_server_has_its_own_session_and_dies_with_its_parent(tmp_path):
    code = (
        "import sys; from docferry.sandbox import Sandbox\n"
        "sandbox = Sandbox(sys.argv[1]).start(); print(sandbox.pid, flush=True); sandbox.wait()"
    )
    with python(code, tmp_path) as parent:
        try:
            server = psutil.Process(int(parent.stdout.readline()))
            assert os.getsid(server.pid) == server.pid
        finally:
            parent.kill()
    wait_until(lambda: has_ended(server))


def test_the_handle_loads_no_web_framework():
    with python("import sys, docferry.sandbox, docferry.sandbox.samples; print(*sys.modules)") as process:
        modules = set(process.stdout.read().split())
    assert "docferry.sandbox" in modules
    assert not modules & {"starlette", "fastapi", "uvicorn"}


def test_the_command_prints_its_settings_and_ends_cleanly():
    code = "from docferry.cli import main; main()"
    with python(code, "sandbox", "--port", 0, "--key", "secret", "--slots", 1) as command:
        try:
            settings = dict(command.stdout.readline().split()[1].split("=") for _ in range(2))
            assert settings["PDFCRAFT_API_KEY"] == "secret"
            assert Remote(settings["PDFCRAFT_BASE_URL"]).stats().charges == 0
            (server,) = psutil.Process(command.pid).children()
        finally:
            command.send_signal(signal.SIGTERM)
    assert command.returncode == 0
    assert has_ended(server)
