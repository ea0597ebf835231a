"""`position` and `eta` through each interface."""

import asyncio

from docferry import AsyncClient
from tests.support.stack import delivered
from tests.support.waiting import until


def test_each_interface_tells_a_waiting_jobs_position_and_eta(stack, serve):
    first = stack.submit("first.pdf")
    assert (first.position, first.eta) == (1, None)
    stack.add_worker()
    assert (delivered(first).position, first.eta) == (None, None)

    stack.sandbox.configure(hold=True)
    stack.submit_many(4)
    until(lambda: stack.charges == 4)
    job = stack.submit("last.pdf", priority="low")

    async def read():
        async with AsyncClient(settings=stack.client.settings) as client:
            return await client.get(job.id)

    views = [job, stack.client.get(job.id), stack.client.jobs()[0], asyncio.run(read())]
    reports = [{"position": view.position, "eta": view.eta} for view in views]
    reports.append(stack.report("show", job.id))
    reports.append(serve().get(f"/v1/jobs/{job.id}").json())
    assert [(report["position"], report["eta"] is not None) for report in reports] == [(2, True)] * 6
    assert (job.pause().position, job.eta) == (None, None)
