"""The real scripts on a real Redis, with a clock and a run id that the test sets."""

from docferry.ledger import Ledger
from docferry.ledger.scripts import script_source
from docferry.model.account import Account
from docferry.model.steps import FAILURES_IN_A_ROW
from docferry.model.tenants import tenant_id
from docferry.model.text import digest
from docferry.settings import Settings

START = 1_800_000_000_000
_SWAPS = {
    "redis.call('TIME')": "redis.call('HMGET', 'clockwork', 'seconds', 'microseconds')",
    "ARGV[3]": "redis.call('HGET', 'clockwork', 'run')",
}


class Clockwork:
    def __init__(self, server, slots=3, failures_in_a_row=FAILURES_IN_A_ROW):
        self.redis, self.now, self.run = server.client, START, 1
        self.account = Account("default", "https://vendor.invalid", slots, api_key="key")
        self.ledger = Ledger(Settings(_env_file=None, redis_url=server.url))
        self.ledger.connection.source_of = self.source_of
        self._sources = {}
        self._swaps = _SWAPS | {f"IN_A_ROW = {FAILURES_IN_A_ROW}": f"IN_A_ROW = {failures_in_a_row}"}
        self.wipe()

    def source_of(self, script):
        if script not in self._sources:
            source = script_source(script)
            assert source.count("'TIME'") == 1
            for real, settable in self._swaps.items():
                source = source.replace(real, settable)
            self._sources[script] = source
        return self._sources[script]

    def advance(self, milliseconds):
        self.now += milliseconds
        seconds, rest = divmod(self.now, 1000)
        self.redis.hset("clockwork", mapping={"seconds": seconds, "microseconds": rest * 1000, "run": self.run})

    def tear_log(self):
        """As if Redis had restarted, and applied the first write of a script and no more."""
        self.redis.incr("docferry:begun")
        self.run += 1
        self.advance(1)

    def wipe(self):
        self.redis.flushall()
        self.advance(1)

    def key(self, name):
        return f"docferry:account:{self.account.id}:{name}"

    def entry(self, name, content=None, tenant=None, **fields):
        """What a client would submit for a new document."""
        job = {
            "id": digest(name, length=16),
            "submission": str(self.now),
            "conversion": digest(content or name, *filter(None, [tenant]), length=24),
            "tenant": tenant,
            "tenant_id": tenant and tenant_id(tenant),
            "sha256": digest(content or name, length=64),
            "parameters": {"to": "markdown"},
            **dict.fromkeys(("name", "source", "target", "place"), name),
            "format": "pdf",
            "size": 1,
            "pages": 1,
            "out": "/out",
            "out_id": "out",
            "marker": "m",
            "priority": 1,
        }
        return {"job": job | fields, "found": "free"}

    def dispatch(self, worker="worker", owner="*", watching=False):
        return self.ledger.work.dispatch(self.account, {"id": worker, "host": "h", "pid": 1, "owner": owner}, watching)
