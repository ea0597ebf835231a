"""Where `celery -A docferry.workers` looks for its app. Importing this starts or joins the embedded servers."""

import atexit
from contextlib import ExitStack

from docferry.local import embedded
from docferry.settings import Settings
from docferry.workers.celery_app import create_worker_app

_servers = ExitStack()
atexit.register(_servers.close)
app = create_worker_app(_servers.enter_context(embedded.services(Settings.load(), with_sandbox=True)))
