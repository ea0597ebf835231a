"""The logins to Sentinel, Redis and the object store show on no page, in no answer and in no log."""

import re
from urllib.parse import quote

from tests.ledger.test_sentinel import SENTINEL_PASSWORD, Group
from tests.support.s3 import ACCESS_KEY, SECRET_KEY, Bucket, bucket  # noqa: F401
from tests.support.stack import API_KEY, REDIS_PASSWORD, address_of, delivered
from tests.support.waiting import PATIENCE, until
from tests.web.calls import Api

CREDENTIALS = (SENTINEL_PASSWORD, quote(SENTINEL_PASSWORD), REDIS_PASSWORD, ACCESS_KEY, SECRET_KEY, API_KEY)
# What no link leads to.
UNLINKED = ("/metrics", "/api/workers?refresh=1", "/api/tasks", "/api/queues/length", "/workers?json=1")


def crawl(flower, paths):
    """The text of those pages, and of all that their links lead to on the same server."""
    pages, waiting = {}, list(paths)
    while waiting:
        if (path := waiting.pop()) not in pages:
            pages[path] = flower.get(path, follow_redirects=True).text
            links = re.findall(r'href="(/(?!/)[^"#?]*)', pages[path])
            waiting += [link for link in links if "/static/" not in link]
    return pages


def test_no_credential_shows_anywhere(bucket, embedded, new_redis, start_flower):  # noqa: F811
    stack = embedded
    Group(stack, new_redis)
    stack.env["DOCFERRY_STORE"] = f"{bucket.url}/store"
    flower = start_flower(stack)
    serve = stack.start("serve", "--port", "0")
    stack.add_worker()
    workers = flower.wait_for_worker()
    done = delivered(stack.submit(out=f"{bucket.url}/out"))
    # The object store's own error becomes this job's trouble.
    stack.sandbox.configure(hold=True)
    lost = Bucket()
    stuck = stack.submit("stuck.pdf", out=f"{lost.url}/out")
    until(lambda: stuck.reload().status == "running")
    lost.remove()
    stack.sandbox.finish()
    until(lambda: stuck.reload().record.trouble)

    steps = until(lambda: flower.get("/api/tasks").json())
    paths = [*(f"/worker/{name}" for name in workers), *(f"/task/{step}" for step in steps)]
    shown = crawl(flower, ["/", *UNLINKED, *paths, *(f"/conversions/job/{job.id}" for job in (done, stuck))])
    assert "master_name" in shown[paths[0]]
    assert lost.name in shown[f"/conversions/job/{stuck.id}"]
    assert {"/broker", "/tasks", "/conversions"} <= shown.keys()

    with Api(base_url=address_of(serve), timeout=PATIENCE, trust_env=False) as api:
        for path in ("/v1/jobs", "/v1/status", f"/v1/jobs/{stuck.id}"):
            shown[path] = api.get(path).raise_for_status().text
    for command in (["status"], ["doctor"], ["show", stuck.id]):
        result = stack.run(*command, "--json")
        assert result.stdout
        shown[command[0]] = result.stdout + result.stderr
    shown |= {process.name: process.logs() for process in stack.processes}

    assert [(place, secret) for place, text in shown.items() for secret in CREDENTIALS if secret in text] == []
