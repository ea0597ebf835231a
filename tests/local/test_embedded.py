"""With no Redis set, commands run their own, and leave nothing behind."""

import os
import pty
import shutil
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from docferry import LedgerUnavailable
from docferry.local import redis_log
from tests.support.processes import DOCFERRY, RedisServer
from tests.support.stack import delivered
from tests.support.waiting import until

CONVERT = ("convert", "in", "--to", "markdown", "--out", "out")


def leftovers(stack):
    """Processes at work in this test's folder, other than the test and its sandbox."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(str(stack.folder)) and process.pid not in (os.getpid(), stack.sandbox.pid):
                found.append(process)
    return found


def test_the_sandbox_converts_once_and_its_output_never_passes_for_the_services(embedded):
    embedded.document("tides.pdf", "The tide turns at noon")
    no_key = {"PDFCRAFT_API_KEY": None}
    stopped = embedded.run(*CONVERT, **no_key)
    assert (stopped.returncode, "PDFCRAFT_API_KEY" in stopped.stderr, "--sandbox" in stopped.stderr) == (2, True, True)

    first = embedded.run(*CONVERT, "--sandbox", **no_key)
    assert first.returncode == 0
    assert (
        first.stderr
        == "Rehearsing 1 document, 1 page. The sandbox is free.\n[1/1] succeeded in/tides.pdf (1/1 pages)\n"
    )
    assert "The tide turns at noon" in (embedded.out / "tides" / "document.md").read_text()
    assert leftovers(embedded) == []

    for _ in range(2):
        again = embedded.run(*CONVERT, "--sandbox", **no_key)
        assert (again.returncode, again.stdout.startswith("already there in/tides.pdf")) == (0, True)
        shutil.rmtree(embedded.home)

    (embedded.out / "tides" / "document.md").write_text("My own notes")
    real = embedded.run(*CONVERT)
    assert (real.returncode, "came from another service (sandbox)" in real.stdout) == (1, True)
    assert embedded.sandbox.stats().api_requests == 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_an_interrupted_convert_leaves_no_process_and_carries_on_without_paying_again(embedded, ending):
    embedded.sandbox.configure(hold=True)
    embedded.documents(8)
    command = embedded.start(*CONVERT)
    until(lambda: embedded.charges == 3)

    command.kill(ending)
    if ending == signal.SIGINT:
        assert (command.wait(), leftovers(embedded), "Traceback" in command.logs()) == (130, [], False)
    until(lambda: not leftovers(embedded))
    embedded.sandbox.configure(hold=False)
    embedded.sandbox.finish()

    assert embedded.run(*CONVERT).stdout.endswith(": 8 delivered.\n")
    stats = embedded.sandbox.stats()
    # Redis was stopped cleanly, so the lists were reconciled at its first start alone.
    assert (stats.charges, stats.requests["list_finished"]) == (8, 1)


def test_an_abandoned_batch_is_reported_and_collected_but_spends_nothing_more(embedded):
    embedded.sandbox.configure(hold=True)
    embedded.documents(8)
    abandoned = embedded.start(*CONVERT)
    until(lambda: embedded.charges == 3)
    abandoned.kill("SIGINT")
    embedded.sandbox.configure(hold=False)
    embedded.sandbox.finish()
    assert (
        embedded.run("submit", embedded.document("for-a-worker.pdf"), "--to", "epub", "--out", "more").returncode == 0
    )

    run = embedded.run("convert", embedded.document("own.pdf"), "--to", "epub", "--out", "other")

    assert (run.returncode, "left 6 jobs unfinished" in run.stderr) == (0, True)
    assert (embedded.charges, len(list(embedded.out.glob("*/document.md")))) == (4, 3)
    assert embedded.report("status")["accounts"][0]["causes"][0]["code"] == "abandoned"


def test_two_commands_at_once_share_the_cap_and_one_finishes_what_the_other_drops(embedded):
    embedded.sandbox.configure(hold=True)
    embedded.documents(9)
    first = embedded.start(*CONVERT)
    until(lambda: embedded.charges == 3)
    second = embedded.start(*CONVERT)
    embedded.wait_for_workers(2)
    until(lambda: [batch.total for batch in embedded.client.batches()] == [9, 9])

    first.kill("SIGINT")
    embedded.sandbox.inject("download", "gate")
    embedded.sandbox.configure(hold=False)
    embedded.sandbox.finish()
    until(lambda: embedded.charges == 9)
    embedded.sandbox.open_gates()

    assert second.wait() == 0
    stats = embedded.sandbox.stats()
    assert (stats.charges, stats.conflicts_409, leftovers(embedded)) == (9, 0, [])


def test_up_serves_an_application_and_survives_its_redis(embedded):
    bare = {"PDFCRAFT_API_KEY": None, "PDFCRAFT_BASE_URL": None}
    up = embedded.start("up", "--sandbox", "--flower-port", "0", **bare)
    until(lambda: "Flower: http://127.0.0.1:" in up.logs())
    client = embedded.new_client(**bare)
    assert client.account().service == "sandbox"

    next(process for process in leftovers(embedded) if process.name().endswith("-server")).kill()
    until(client.ledger.connection.is_up)
    assert client.account().service == "sandbox"
    delivered(client.submit(embedded.document(), to="epub", out=embedded.out))

    up.kill("SIGINT")
    assert (up.wait(), leftovers(embedded), "Ctrl+C" in up.logs()) == (0, [], False)
    with pytest.raises(LedgerUnavailable, match="docferry up"):
        client.jobs()


def test_a_terminal_gets_live_progress(embedded):
    embedded.sandbox.configure(hold=True)
    embedded.document("[bold]book.pdf")
    screen, terminal = pty.openpty()
    environment = embedded.environment(TERM="xterm", COLUMNS=100)
    with subprocess.Popen([*DOCFERRY, *CONVERT], env=environment, stdout=terminal, stderr=terminal) as command:
        os.close(terminal)
        shown = b""
        while b"[bold]book.pdf" not in shown:
            shown += os.read(screen, 4096)
        until(lambda: embedded.charges)
        embedded.sandbox.finish()
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)

    assert (command.returncode, b"Converting" in shown, b"0/1" in shown, b"1 delivered" in shown) == (
        0,
        True,
        True,
        True,
    )


def test_a_data_folder_that_a_power_cut_tore_stays_whole_over_later_starts(embedded):
    for name in ("kept.pdf", "torn.pdf"):
        embedded.run("submit", embedded.document(name), "--to", "epub", "--out", "out")
    (embedded.home / "redis" / "stopped-cleanly").unlink()
    (log,) = (embedded.home / "redis").glob("*/*.incr.aof")
    os.truncate(log, log.read_bytes().index(b"torn.pdf"))

    embedded.run("pause")

    (account,) = embedded.report("status")["accounts"]
    assert (account["paused"], account["counts"]["queued"]) == (True, 1)


def test_a_log_that_ends_in_zeros_is_copied_and_cut_and_nothing_is_paid_twice(embedded):
    embedded.document("tides.pdf")
    assert embedded.run(*CONVERT, "--tenant", "acme").returncode == 0
    (log,) = (embedded.home / "redis").glob("appendonlydir/*.incr.aof")
    whole = log.read_bytes()
    torn = whole[: whole.index(b"staging")] + bytes(5000)
    log.write_bytes(torn)
    shutil.rmtree(embedded.out)
    embedded.empty_the_store()

    again = embedded.run(*CONVERT, "--tenant", "acme")

    (copy,) = (embedded.home / "redis" / "torn").iterdir()
    assert (again.returncode, str(copy) in again.stderr, copy.read_bytes()) == (0, True, torn)
    assert ((embedded.out / "tides" / "document.md").exists(), embedded.charges) == (True, 1)
    embedded.run("forget", "--tenant", "acme")
    assert not copy.exists()


@pytest.mark.parametrize(
    "end", [b"\0", b"*" + bytes(9), b"*2\r\n$3\r\nDEL\r\n$", bytes(4096) + b"\r\n", bytes(3 << 20)], ids=range(5)
)
def test_redis_starts_from_each_kind_of_torn_end(tmp_path, end):
    redis = RedisServer(tmp_path / "redis")
    try:
        redis.client.set("kept", "yes")
        redis.terminate()
        (log,) = redis.folder.glob("appendonlydir/*.incr.aof")
        log.write_bytes(log.read_bytes() + end)

        assert redis_log.drop_torn_end(redis.folder) == (b"\0" in end)

        redis.start()
        assert redis.client.get("kept") == "yes"
    finally:
        redis.teardown()
