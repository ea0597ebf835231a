"""Named accounts: each has its own key and bucket, and none waits for another."""

import pytest

from docferry.errors import InvalidRequest
from tests.support.stack import API_KEY, all_delivered, delivered
from tests.support.waiting import until


def test_a_full_paused_or_refused_account_never_holds_up_another(stack):
    stack.sandbox.configure(keys={API_KEY: "user", "team-key": "team"}, hold=True)
    stack.env |= {"DOCFERRY_ACCOUNTS__TEAM__SLOTS": "1", "DOCFERRY_ACCOUNTS__LAPSED__SLOTS": "1"}
    stack.add_worker(DOCFERRY_ACCOUNTS__TEAM__API_KEY="team-key", DOCFERRY_ACCOUNTS__LAPSED__API_KEY="lapsed-key")

    def running(user):
        return [task.uuid for task in stack.sandbox.tasks() if task.user == user and task.status == "running"]

    refused = stack.submit("lapsed.pdf", account="lapsed")
    team = stack.submit_many(stack.documents(3, "team"), account="Team")
    until(lambda: running("team"))
    own = stack.submit_many(stack.documents(3, "own"))
    for uuid in until(lambda: len(running("user")) == 3 and running("user")):
        stack.sandbox.finish(uuid)
    all_delivered(own)
    assert len(running("team")) == 1

    assert stack.run("pause", "--account", "team").returncode == 0
    stack.sandbox.configure(hold=False)
    delivered(stack.submit("while-paused.pdf"))
    assert stack.charges == 5

    stack.client.resume("team")
    stack.client.pause()
    all_delivered(team)
    assert sorted(task.user for task in stack.sandbox.tasks()) == ["team"] * 3 + ["user"] * 4
    assert refused.reload().status == "queued"
    (cause,) = [cause for each in stack.client.status() for cause in each.causes if cause.code == "key_refused"]
    assert "DOCFERRY_ACCOUNTS__LAPSED__API_KEY" in cause.action


def test_an_unknown_account_is_refused(stack):
    with pytest.raises(InvalidRequest) as refusal:
        stack.submit(account="tema")
    assert (refusal.value.code, refusal.value.field) == ("unknown_account", "account")


def test_a_worker_with_another_users_key_leaves_a_paid_task_alone(stack, celery_setup):
    stack.sandbox.configure(keys={API_KEY: "user", "other-key": "other"}, hold=True)
    job = stack.submit()
    until(lambda: job.reload().status == "running")
    celery_setup.worker.container.terminate()

    stack.add_worker(PDFCRAFT_API_KEY="other-key")
    stack.sandbox.configure(hold=False)
    delivered(stack.submit("other.pdf"))
    assert job.reload().status == "running"

    stack.add_worker()
    delivered(job)
    assert (stack.charges, stack.sandbox.stats().charged_twice) == (2, 0)
