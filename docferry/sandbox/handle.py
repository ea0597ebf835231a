"""The sandbox as a child process."""

import fcntl
import json
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import IO, Any, Self
from urllib.parse import urljoin

from docferry.errors import ConfigurationError
from docferry.local.listening import listen
from docferry.local.processes import Child, python_module
from docferry.sandbox.options import Options
from docferry.sandbox.remote import Remote

_LOCK_PATIENCE = 2


class Sandbox(Remote):
    """Runs a server that keeps its state in `data_dir` and never outlives this process."""

    def __init__(
        self, data_dir: str | os.PathLike[str], port: int = 0, *, host: str = "127.0.0.1", **options: Any
    ) -> None:
        self.data_dir = Path(data_dir).absolute()
        self.host = host
        self.port = port
        self.options = Options(**options)
        self._process: Child | None = None
        super().__init__(self._url())

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def api_key(self) -> str:
        return next(iter(self.options.keys), "sandbox")

    @property
    def env(self) -> dict[str, str]:
        """The settings that point docferry at this sandbox."""
        return {"PDFCRAFT_BASE_URL": self.base_url, "PDFCRAFT_API_KEY": self.api_key}

    def refabric_env(self, account: str = "refabric") -> dict[str, str]:
        """The settings of a named account on the Refabric stand-in."""
        url = urljoin(self.base_url, "/refabric")
        settings = {"PROVIDER": "refabric", "BASE_URL": url, "AUTH_HEADER": "X-Sandbox-Key", "API_KEY": self.api_key}
        return {f"DOCFERRY_ACCOUNTS__{account.upper()}__{name}": value for name, value in settings.items()}

    @property
    def pid(self) -> int | None:
        """The server's process id, while it runs."""
        return self._process.pid if self._process and self._process.poll() is None else None

    def start(self) -> Self:
        """Return once the server takes requests. Later starts use the port that the first one got."""
        if self.pid is None:
            self.stop()
            try:
                self._spawn()
            except BaseException as error:
                self.kill()
                if isinstance(error, OSError):
                    raise ConfigurationError(f"The sandbox didn't start: {error}.") from error
                raise
        return self

    def stop(self) -> None:
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def restart(self) -> None:
        """Tasks, score and options carry over; injected faults and the request log don't."""
        self.stop()
        self.start()

    def wait(self) -> None:
        """Block while the server runs."""
        if self._process:
            self._process.wait()

    def configure(self, **options: Any) -> None:
        """Change options now, and for later starts."""
        self.options = self.options.changed(options)
        if self.pid is not None:
            super().configure(**options)

    def reset(self, **options: Any) -> None:
        """Starts the server too, if it was stopped."""
        self.options = Options(**options)
        self.start()
        super().reset(**options)

    def _url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}/v1/pcc-api"

    def _spawn(self) -> None:
        """The server inherits the folder's lock and the socket. It can spend nothing, so it needs no guard."""
        self.data_dir.mkdir(parents=True, exist_ok=True)
        with open(self.data_dir / "lock", "a") as lock:
            self._wait_for(lock)
            with listen(self.host, self.port, guard="", guarded=True) as listener:
                self.port = listener.getsockname()[1]
                command = python_module("docferry.sandbox.server", listener.fileno(), self.data_dir)
                self._process = Child(command, stdout=subprocess.DEVNULL, pass_fds=[lock.fileno(), listener.fileno()])
        assert self._process.stdin
        self._process.stdin.write(json.dumps(self.options.model_dump()).encode() + b"\n")
        self.base_url = self._url()
        # Any request waits until the server is ready, and fails if it has ended.
        self.gated()

    def _wait_for(self, lock: IO[str]) -> None:
        """An orphaned server gets a moment to notice and leave."""
        deadline = time.monotonic() + _LOCK_PATIENCE
        while time.monotonic() < deadline:
            try:
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.05)
        message = f"The sandbox didn't start: another sandbox is using {self.data_dir}."
        raise ConfigurationError(message, code="sandbox_in_use")

    def _end(self, how: signal.Signals) -> None:
        process, self._process = self._process, None
        if process:
            process.end(how)
