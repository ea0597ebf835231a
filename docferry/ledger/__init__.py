"""The ledger in Redis is the truth about every job. Nothing else talks to Redis.

`lua/lib/records.lua` describes the keys. Each script in `lua/client`, `steps` and `scheduler` is one atomic change.
"""

from docferry.ledger.address import RedisAddress
from docferry.ledger.canvas import Canvas
from docferry.ledger.connection import Connection
from docferry.ledger.erasures import Erasures
from docferry.ledger.jobs import Jobs
from docferry.ledger.outbox import Outbox
from docferry.ledger.reports import Reports
from docferry.ledger.spending import Spending
from docferry.ledger.stores import Stores
from docferry.ledger.work import Work
from docferry.settings import Settings


class Ledger:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        #: Set by a command that waits for the jobs that it starts, and then says what they were charged.
        self.reports_charges = False
        self.connection = Connection(RedisAddress.of(settings), settings.prefix)
        self.jobs = Jobs(self.connection)
        self.work = Work(self.connection)
        self.canvas = Canvas(self.connection)
        self.outbox = Outbox(self.connection)
        self.stores = Stores(self.connection)
        self.erasures = Erasures(self.connection)
        self.reports = Reports(self.connection)
        self.spending = Spending(self.connection)
