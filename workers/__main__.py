"""How a supervisor starts a pool that it can't fork: `python -m docferry.workers OPTIONS`, with the options as JSON."""

import json
import sys

from docferry.settings import Settings
from docferry.workers.pool import serve
from docferry.workers.supervisor import PoolOptions

if __name__ == "__main__":
    serve(Settings.load(), PoolOptions(**json.loads(sys.argv[1])))
