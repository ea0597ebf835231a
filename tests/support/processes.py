"""Local processes, in the shape that pytest-celery expects of a container."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import redis

from docferry.local import redis_program
from tests.support.waiting import until

DOCFERRY = (sys.executable, "-P", "-m", "docferry")
DOCFERRY_IN_1_GIB = ["sh", "-c", 'ulimit -v 1048576 && exec "$@"', "sh", *DOCFERRY]
# ops/test sets this for its run at the lowest bounds, which are too low for a worker.
WORKER_PYTHON = os.environ.get("TESTS_WORKER_PYTHON", sys.executable)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_alive(process):
    """An orphan that has ended stays a zombie where no init process reaps it."""
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class Process:
    """A command in a process group of its own, with its output in a file."""

    def __init__(self, command, log_path, env=None, cwd=None):
        self.command, self.log_path, self.env, self.cwd = list(map(str, command)), log_path, env, cwd
        self.name = log_path.stem
        self.start()

    def start(self):
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(
                self.command,
                env=self.env,
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def pid(self):
        return self.process.pid

    @property
    def status(self):
        return "running" if self.process.poll() is None else "exited"

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)

    def logs(self):
        return self.log_path.read_text(errors="replace")

    def signal_all(self, number):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def kill(self, signal="SIGKILL"):
        self.signal_all(_signal_number(signal))
        self.wait()

    def freeze(self):
        self.signal_all(signal.SIGSTOP)

    def thaw(self):
        self.signal_all(signal.SIGCONT)

    def terminate(self):
        """SIGTERM to the first process alone, as an orchestrator sends it. Returns the exit status."""
        self.process.terminate()
        return self.wait()

    def wait(self, timeout=60):
        return self.process.wait(timeout)

    def restart(self, timeout=None):
        self.kill()
        self.start()

    def ready(self):
        return self.status == "running"

    def reload(self):
        self.process.poll()

    def teardown(self):
        if self.process.returncode is None:
            self.kill()


def _signal_number(name):
    return signal.Signals[name] if isinstance(name, str) else name


class RedisServer(Process):
    """Keeps a log on disk, so it has its data again after `restart()`."""

    def __init__(self, folder, *options, password=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.password = folder, free_port(), password
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"
        self.celeryconfig = {"url": self.url, "host_url": self.url}
        self.client = redis.Redis(port=self.port, password=password, decode_responses=True, retry=None)
        basics = ["--bind", "127.0.0.1", "--port", self.port, "--dir", folder, "--save", "", "--appendonly", "yes"]
        login = ["--requirepass", password] if password else []
        super().__init__([redis_program.find(), *basics, *login, *options], folder / "redis.log")

    def start(self):
        super().start()
        until(self.ready)

    def tear_log(self, size):
        """A power cut: the log ends `size(its bytes)` bytes in."""
        self.kill()
        log = max((self.folder / "appendonlydir").glob("*.incr.aof"), key=lambda path: int(path.name.split(".")[2]))
        os.truncate(log, max(size(log.read_bytes()), 0))
        self.start()

    def ready(self):
        assert self.status == "running", self.logs()
        with suppress(redis.ConnectionError):
            return self.client.ping()
        return False
