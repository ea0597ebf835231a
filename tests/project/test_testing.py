"""`docferry.testing`, used as an application uses it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.processes import WORKER_PYTHON, free_port
from tests.support.waiting import PATIENCE, until

ALSO = """

def test_named_accounts_join_the_sandbox_and_an_unfinished_job_holds_nothing_up(docferry_stack):
    job = Client().submit_task("/v1/tasks/draw", {}, out=docferry_stack.out, account="art").wait(60)
    assert job.status == "succeeded"
    assert len(docferry_stack.sandbox.refabric_jobs()) == 1
    assert (docferry_stack.sandbox.stats().charges, len(docferry_stack.client.jobs())) == (0, 1)
    docferry_stack.sandbox.configure(hold=True)
    Client().submit(make_pdf("Unfinished"), to="epub", out=docferry_stack.out)


def test_the_environment_is_put_back():
    import os

    assert "PDFCRAFT_API_KEY" not in os.environ
"""


@pytest.mark.processes
def test_the_example_in_the_docs_passes_whatever_the_applications_own_settings(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "sandbox.md").read_text()
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(code if name == "conftest.py" else code + ALSO)
    nowhere = f"127.0.0.1:{free_port()}"
    (tmp_path / ".env").write_text(
        f"DOCFERRY_REDIS_URL=redis://{nowhere}\nPDFCRAFT_BASE_URL=http://{nowhere}\nPDFCRAFT_API_KEY=real\n"
        f"DOCFERRY_ACCOUNTS__ART__PROVIDER=refabric\nDOCFERRY_ACCOUNTS__ART__BASE_URL=http://{nowhere}\n"
    )

    printed = run_pytest()

    assert "3 passed in" in printed, printed
    assert not (tmp_path / "home").exists()
    until(lambda: processes_in(tmp_path) == {os.getpid()})


@pytest.mark.processes
def test_tests_share_one_stack_and_see_nothing_of_each_other(tmp_path):
    shutil.copy(Path(__file__).with_name("tests_of_an_application.py"), tmp_path / "test_application.py")

    printed = run_pytest("-p", "docferry.testing")

    assert "9 passed in" in printed, printed


def run_pytest(*options):
    command = [sys.executable, "-m", "pytest", "--strict-markers", "--disable-plugin-autoload", "--basetemp", "temp"]
    if sys.executable != WORKER_PYTHON:
        command.append(f"--docferry-python={WORKER_PYTHON}")
    return subprocess.run([*command, *options], capture_output=True, text=True, timeout=2 * PATIENCE).stdout


def processes_in(folder):
    return {each.pid for each in psutil.process_iter(["cwd"]) if Path(each.info["cwd"] or "/").is_relative_to(folder)}
