"""The Flower process: `python -m docferry.workers.flower FD URL_PREFIX`, where FD is a socket that already listens."""

import socket
import sys

from docferry.local.processes import follow_parent
from docferry.settings import Settings
from docferry.workers.flower.app import serve

if __name__ == "__main__":
    follow_parent()
    serve(Settings.load(), socket.socket(fileno=int(sys.argv[1])), sys.argv[2])
