"""No PDF takes its submitter down, whatever kind of program that is."""

import io
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from docferry.errors import DocferryError, InvalidDocument
from docferry.files.intake import readers
from docferry.files.intake.documents import inspect_location
from docferry.files.intake.pdf import count_pdf_pages
from docferry.files.intake.read_ahead import with_documents
from docferry.files.intake.source import Source
from tests.files.intake.builders import endless_pdf, inflating_pdf, pdf
from tests.support.processes import DOCFERRY_IN_1_GIB, is_alive
from tests.support.waiting import PATIENCE, until

LARGE = 2 << 20
FORKING_APPLICATION = """
import multiprocessing, signal, socket, sys
from docferry.errors import InvalidDocument
from docferry.files.intake import readers
from docferry.files.intake.documents import inspect_location

def outcome(name):
    try:
        return inspect_location(f"{sys.path[0]}/{name}.pdf").pages
    except InvalidDocument as error:
        return error.code

print("imported", flush=True)
readers.SECONDS = 0.5
socket.setdefaulttimeout(5)
signal.signal(signal.SIGPROF, signal.SIG_IGN)
print(outcome(1), flush=True)
with multiprocessing.get_context("fork").Pool(3) as daemons:
    print(*daemons.map(outcome, [1, 2, "bomb", 3, "endless", 2, 1], chunksize=1))
print(outcome(3), "pypdfium2_raw" in sys.modules)
"""


@pytest.fixture(autouse=True)
def _no_earlier_reader():
    readers.stop_idle()


def running(parent=None):
    children = filter(is_alive, psutil.Process(parent).children())
    return [child for child in children if any(word.endswith("pdf_reader.py") for word in child.cmdline())]


def pages(content):
    return count_pdf_pages(io.BytesIO(content), "book.pdf")


class Interrupted(io.BytesIO):
    """Calls `interrupt` each time that a reader asks for the document's first block."""

    def __init__(self, interrupt):
        super().__init__(pdf(2, LARGE))
        self._interrupt = interrupt

    def read(self, size=-1):
        if self.tell() == 0 and size == 1 << 16:
            self._interrupt()
        return super().read(size)


@pytest.mark.skipif(sys.platform != "linux", reason="macOS enforces no limit on memory")
def test_a_command_under_a_cap_of_1_gib_refuses_a_bomb_by_name_and_takes_the_rest(stack):
    stack.documents(2)
    (stack.folder / "in" / "bomb.pdf").write_bytes(inflating_pdf())

    command = stack.spawn(*DOCFERRY_IN_1_GIB, "submit", "in", "--to", "markdown", "--out", "out")

    assert command.process.wait(PATIENCE) == 1
    assert "bomb.pdf" in command.logs()
    assert "needs over 384 MiB of memory" in command.logs()
    assert len(list(stack.client.jobs())) == 2


def test_a_document_that_hangs_is_refused_and_the_next_is_taken(monkeypatch):
    monkeypatch.setattr(readers, "SECONDS", 0.2)

    with pytest.raises(InvalidDocument, match=r"book\.pdf takes too long") as refused:
        pages(endless_pdf())

    assert refused.value.code == "source_too_complex"
    assert pages(pdf(3)) == 3


def test_a_document_that_crashes_its_reader_is_refused_and_the_next_is_taken():
    assert pages(pdf()) == 1

    with pytest.raises(InvalidDocument, match="crashes the PDF reader"):
        count_pdf_pages(Interrupted(lambda: running()[0].send_signal(signal.SIGSEGV)))

    assert pages(pdf(3)) == 3


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP])
def test_a_reader_that_was_lost_while_idle_is_not_held_against_the_next_document(ending):
    pages(pdf())
    (lost,) = running()
    readers._pool_of(os.getpid())._idle[0]._socket.settimeout(0.1)
    lost.send_signal(ending)

    assert pages(pdf(2)) == 2
    assert not is_alive(lost)


def test_one_reader_serves_every_document_of_a_batch():
    pages(pdf())
    first = running()

    assert [pages(pdf(count, LARGE * (count % 20 == 0))) for count in range(1, 100)] == list(range(1, 100))
    assert running() == first


def test_threads_get_their_own_answers_from_two_readers_while_one_document_is_held_up():
    held, release = threading.Event(), threading.Event()
    with ThreadPoolExecutor(9) as threads:
        slow = threads.submit(count_pdf_pages, Interrupted(lambda: (held.set(), release.wait(PATIENCE))))
        assert held.wait(PATIENCE)
        assert list(threads.map(pages, map(pdf, range(1, 100)))) == list(range(1, 100))
        assert (len(running()), slow.done()) == (2, False)
        release.set()
    assert slow.result() == 2


def test_a_batch_that_is_read_ahead_gets_what_each_file_would_get_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "SECONDS", 0.3)
    odd = {7: endless_pdf(), 8: pdf(2, LARGE), 30: inflating_pdf(), 31: pdf()[:-20], 60: b"junk" + pdf(4), 61: b""}
    paths = [tmp_path / f"{number}.pdf" for number in range(200)]
    for number, path in enumerate(paths):
        path.write_bytes(odd.get(number, pdf(number + 1)))
    paths.insert(0, tmp_path / "missing.pdf")

    sources = [Source(str(path)) for path in paths]
    documents = list(with_documents(sources))

    assert [source for source, _ in documents] == sources
    assert all(document in (None, document and inspect_location(each.location)) for each, document in documents)
    vouched_for = {int(each.name.removesuffix(".pdf")) for each, document in documents if document}
    # Those that were in a reader when it died are left to be inspected alone.
    assert vouched_for >= {*range(150, 200)}
    assert vouched_for.isdisjoint(odd)


def test_batches_that_stand_still_keep_no_reader_from_single_documents_and_leave_them_no_answer(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf(2))
    first, second = (with_documents([Source(str(tmp_path / "a.pdf"))] * 200) for _ in range(2))

    assert (next(first)[1].pages, next(second)[1], pages(pdf(3))) == (2, None, 3)

    first.close()
    assert (pages(pdf(4)), len(running())) == (4, 1)
    assert list(second)[-1][1].pages == 2


def test_an_interrupted_check_leaves_no_answer_for_the_next_document():
    with pytest.raises(KeyboardInterrupt):
        count_pdf_pages(Interrupted(lambda: signal.default_int_handler(signal.SIGINT, None)))

    assert pages(pdf(5)) == 5
    assert len(running()) == 1


def test_daemonic_children_of_an_application_check_documents_without_importing_it_again(tmp_path):
    documents = {1: pdf(1), 2: pdf(2, LARGE), 3: pdf(3), "bomb": inflating_pdf(), "endless": endless_pdf()}
    for name, content in documents.items():
        (tmp_path / f"{name}.pdf").write_bytes(content)
    (tmp_path / "application.py").write_text(FORKING_APPLICATION)

    run = subprocess.run([sys.executable, "application.py"], capture_output=True, text=True, timeout=PATIENCE)

    assert run.stderr == ""
    assert run.stdout.splitlines() == ["imported", "1", "1 2 source_too_complex 3 source_too_complex 2 1", "3 False"]


def test_a_reader_ends_when_its_submitter_is_killed(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf())
    program = "from docferry.files.intake.pdf import *; print(count_pdf_pages(open('a.pdf', 'rb')), flush=1); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as submitter:
        assert submitter.stdout.readline() == b"1\n"
        (reader,) = running(submitter.pid)
        submitter.kill()

    until(lambda: not is_alive(reader))


def test_a_server_that_embeds_python_can_start_a_reader(monkeypatch):
    readers.stop_idle()
    monkeypatch.setattr(sys, "executable", "/usr/bin/uwsgi")

    assert pages(pdf()) == 1


@pytest.mark.parametrize(
    ("target", "name", "value", "cause"),
    [
        (os, "__file__", "/no/lib/python/os.py", "No such file"),
        (readers, "_folder_of", lambda _: [], "No module named"),
    ],
)
def test_a_reader_that_cannot_start_is_no_fault_of_the_document(monkeypatch, target, name, value, cause):
    monkeypatch.setattr(target, name, value)

    with pytest.raises(DocferryError, match=cause) as failure:
        pages(pdf())

    assert (failure.value.code, failure.value.retryable) == ("check_unavailable", True)
