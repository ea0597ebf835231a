"""The sandbox as a child process."""

import json
import os
import select
import signal
import subprocess
from pathlib import Path
from typing import Any, Self
from urllib.parse import urljoin

from docferry.errors import ConfigurationError
from docferry.local.processes import Child, python_module
from docferry.sandbox.options import Options
from docferry.sandbox.remote import Remote

START_SECONDS = 60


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
                self.port = self._spawn()
            except BaseException:
                self.kill()
                raise
            self.base_url = self._url()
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

    def _spawn(self) -> int:
        process = self._process = Child(python_module("docferry.sandbox.server"), stdout=subprocess.PIPE)
        assert process.stdin is not None
        assert process.stdout is not None
        setup = {"data": str(self.data_dir), "host": self.host, "port": self.port, "options": self.options.model_dump()}
        process.stdin.write(json.dumps(setup).encode() + b"\n")

        output = select.poll()
        output.register(process.stdout, select.POLLIN)
        line = process.stdout.readline() if output.poll(START_SECONDS * 1000) else b""
        answer = json.loads(line) if line else {"error": "its process ended or hung"}
        if "error" in answer:
            raise ConfigurationError(f"The sandbox didn't start: {answer['error']}.", code=answer.get("code"))
        return int(answer["port"])

    def _end(self, how: signal.Signals) -> None:
        process, self._process = self._process, None
        if process:
            process.end(how)
