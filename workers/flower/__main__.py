"""The Flower process: `python -m docferry.workers.flower FD`, where FD is a socket that already listens."""

import os
import socket
import sys
import threading


def _follow_parent() -> None:
    """Standard input closes when the parent stops, however it stops."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main(descriptor: str) -> None:
    threading.Thread(target=_follow_parent, daemon=True).start()
    from docferry.settings import Settings
    from docferry.workers.flower.app import serve

    serve(Settings.load(), socket.socket(fileno=int(descriptor)))


if __name__ == "__main__":
    main(*sys.argv[1:])
