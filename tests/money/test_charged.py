"""Each payment is in the "Charged" line of one command."""

import re
import shutil

import pytest

from tests.support.stack import delivered, reaches
from tests.support.waiting import until

CONVERT = ("convert", "in", "--to", "markdown", "--out", "out")


def charged(*outputs):
    return [sum(map(int, re.findall(r"Charged: (\d+) page", output))) for output in outputs]


def release(stack):
    stack.sandbox.configure(hold=False)
    stack.sandbox.finish()


def test_two_commands_at_once_report_each_payment_once(live):
    live.sandbox.configure(hold=True)
    live.documents(5, pages=2)
    live.client.pause()
    live.wait_for_workers()
    commands = [live.start(*CONVERT) for _ in range(2)]
    until(lambda: [batch.total for batch in live.client.batches()] == [5, 5])
    live.client.resume()
    release(live)

    assert [command.wait() for command in commands] == [0, 0]
    assert sum(charged(*(command.logs() for command in commands))) == live.sandbox.stats().pages_charged == 10


@pytest.mark.parametrize("watch", [(), ("--watch", "--settle", "0")], ids=["once", "watching"])
@pytest.mark.parametrize(("ending", "reports"), [("SIGINT", [6, 4]), ("SIGKILL", [0, 10])])
def test_an_interrupted_command_and_the_next_share_the_report(embedded, watch, ending, reports):
    embedded.sandbox.configure(hold=True)
    embedded.documents(5, pages=2)
    first = embedded.start(*CONVERT, *watch)
    until(lambda: embedded.charges == 3)
    until(lambda: embedded.status.counts["running"] == 3)
    first.kill(ending)
    release(embedded)

    second = embedded.start(*CONVERT, *watch)
    until(lambda: len(re.findall(r"^(delivered|already there) ", second.logs(), re.MULTILINE)) == 5)
    second.kill("SIGINT") if watch else second.wait()

    assert charged(first.logs(), second.logs()) == reports


def test_what_the_workers_paid_between_two_commands_is_reported_by_the_second(live):
    live.sandbox.configure(hold=True)
    live.documents(5, pages=2)
    first = live.start(*CONVERT)
    until(lambda: live.charges == 3 and live.status.counts["running"] == 3)
    first.kill("SIGINT")
    release(live)
    until(lambda: not live.status.unfinished)

    assert charged(first.logs(), live.run(*CONVERT).stdout, live.run(*CONVERT).stdout) == [6, 4, 0]


def test_a_command_reports_nothing_that_a_program_paid_for(live):
    delivered(live.submit("done.pdf"))
    live.sandbox.configure(hold=True)
    reaches(live.submit("running.pdf"), "running")
    command = live.start(*CONVERT)
    until(live.client.batches)
    release(live)

    assert (command.wait(), charged(command.logs())) == (0, [0])


def test_a_new_home_that_adopts_the_services_task_has_paid_nothing(embedded):
    embedded.document(pages=2)
    assert charged(embedded.run(*CONVERT).stdout) == [2]
    for folder in (embedded.home, embedded.out):
        shutil.rmtree(folder)

    again = embedded.run(*CONVERT).stdout

    assert ("Nothing was charged." in again, again.endswith("1 delivered.\n")) == (True, True)
    assert (embedded.report("usage"), embedded.charges) == ([], 1)
