"""The child process behind `Sandbox`. It takes a socket and a folder as arguments, and its options as a line of input.

Every change is on disk before it is answered, so the process can end at any moment and has no shutdown.
"""

import asyncio
import socket
import sys
from pathlib import Path

from docferry.local.processes import follow_parent
from docferry.sandbox.options import Options
from docferry.sandbox.server.app import serve

if __name__ == "__main__":
    options = Options.model_validate_json(sys.stdin.readline())
    follow_parent()
    asyncio.run(serve(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]), options))
