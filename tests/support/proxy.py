"""nginx on loopback, with ops/nginx.conf. Only its ports and the paths of its certificate differ from the file's."""

import re
import shutil
import ssl
from pathlib import Path

from tests.support.processes import free_port, is_listening
from tests.support.waiting import until

_EXAMPLE = Path(__file__).parents[2] / "ops" / "nginx.conf"


class Proxy:
    """`upstream` stands for both servers of the example. If it ends in a slash, nginx takes the prefix off."""

    def __init__(self, stack, certificates, upstream):
        assert shutil.which("nginx"), "Put nginx on PATH."
        port = free_port()
        self.url = f"https://127.0.0.1:{port}"
        self.trust = ssl.create_default_context(cafile=certificates / "ca.pem")

        server = _EXAMPLE.read_text().replace("listen 443", f"listen 127.0.0.1:{port}")
        server = re.sub(r"/etc/ssl/\S+\.pem", str(certificates / "own.pem"), server)
        server = re.sub(r"http://127\.0\.0\.1:\d+", upstream, server)
        scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "scgi", "uwsgi"))
        (folder := stack.folder / "nginx").mkdir()
        (folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
            f"http {{ access_log off; {scratch}\n{server}}}"
        )
        nginx = stack.spawn("nginx", "-p", folder, "-c", folder / "nginx.conf")
        until(lambda: is_listening(port) or not nginx.ready())
        assert nginx.ready(), nginx.logs()
