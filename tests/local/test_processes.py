import signal
import subprocess
import sys

import psutil
import pytest

from docferry.local.processes import Child
from tests.support.processes import Process, is_alive
from tests.support.waiting import PATIENCE, until

FOLLOWER = """
import os, signal, sys, time
from docferry.local.processes import follow_parent
# A handler could strike inside the first print, or just before the sleep, where it would never get to run.
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
follow_parent(float(sys.argv[1]))
print("following", os.getpid(), flush=True)
signal.sigwait({signal.SIGTERM})
print("terminated", flush=True)
time.sleep(600)
"""
FORKING_PARENT = """
import os, sys, time
from docferry.local.processes import Child
child = Child([sys.executable, "-c", sys.argv[1], "0"])
os.fork()
time.sleep(600)
"""


@pytest.mark.parametrize(("grace", "last_words"), [("0", b""), ("1", b"terminated\n")])
def test_a_child_stops_when_asked_even_if_it_survives_sigterm(grace, last_words):
    child = Child([sys.executable, "-c", FOLLOWER, grace], own_session=False, stdout=subprocess.PIPE)
    try:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        child.ask_to_stop()
        assert (child.wait(PATIENCE), child.stdout.read()) == (1, last_words)
    finally:
        child.end()


def test_a_child_follows_its_parent_though_a_fork_keeps_the_pipe_open(tmp_path):
    parent = Process([sys.executable, "-c", FORKING_PARENT, FOLLOWER], tmp_path / "parent.log")
    try:
        until(lambda: parent.logs().endswith("\n") and len(parent.descendants()) == 2)
        child = psutil.Process(int(parent.logs().split()[1]))
        parent.process.kill()
        until(lambda: not is_alive(child))
    finally:
        parent.kill()
