"""The stand-in for Refabric's Task APIs: a queue, holds and charges, and idempotent submits."""

from docferry.sandbox.refabric.api import Api
from docferry.sandbox.refabric.jobs import Jobs
from docferry.sandbox.server.control import Control
from docferry.sandbox.server.gateway import Gateway


def mount(gateway: Gateway, control: Control) -> None:
    jobs = Jobs(gateway.state)
    Api(jobs).mount(gateway)
    control.add(jobs.refabric_jobs, jobs.refabric_finish)
