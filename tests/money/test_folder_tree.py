"""An output folder's receipts are found from above and below it, and looking for them stays linear."""

import shutil
import sys
from pathlib import Path

import pytest

from docferry.files.paid import Order, find_paid
from docferry.files.results.folder import OutputFolder
from tests.files.conftest import out  # noqa: F401
from tests.files.deliveries import archive, deliver, destination, job_record
from tests.files.test_tidying import lose_everything_but_the_output_folder
from tests.support.s3 import bucket  # noqa: F401
from tests.support.stack import all_delivered


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("order", [("/2023", ""), ("", "/2023")], ids=["then the parent", "then the subfolder"])
def test_a_folder_and_its_subfolder_know_each_others_results(out, live, order, renamed):  # noqa: F811
    def convert(part):
        return all_delivered(live.submit_many([f"in{part}"], to=["markdown", "epub"], out=f"{out}{part}")).jobs

    source = live.document("2023/scan.pdf")
    outputs = [str(job.output) for job in convert(order[0])]
    lose_everything_but_the_output_folder(live)
    if renamed:
        source.rename(source.with_name("tides.pdf"))

    assert [(job.already_there, str(job.output)) for job in convert(order[1])] == [(True, each) for each in outputs]
    assert live.charges == 2


def test_a_job_is_repeated_from_above_after_its_subfolder_has_gone(live):
    (first,) = all_delivered(live.submit_many([live.document("2023/scan.pdf")], out=live.out / "2023")).jobs
    shutil.rmtree(live.out / "2023")

    (again,) = all_delivered(live.submit_many(["in"])).jobs

    assert (again.id, again.output.exists(), live.charges) == (first.id, True, 1)


def test_a_source_that_moves_to_a_neighbouring_folder_is_copied_from_the_first(live):
    all_delivered(live.submit_many([live.document("top.pdf")]))
    source = live.document("2023/scan.pdf")
    (first,) = all_delivered(live.submit_many(["in/2023"], out=live.out / "2023")).jobs
    lose_everything_but_the_output_folder(live)
    source.parent.rename("in/2024")

    (second,) = all_delivered(live.submit_many(["in/2024"], out=live.out / "2024")).jobs

    assert (second.output, second.read_text()) == (live.out / "2024/scan/document.md", first.output.read_text())
    assert live.charges == 2


def test_a_folder_that_is_moved_in_later_is_found_on_the_way_to_a_result(tmp_path):
    deliver(destination(tmp_path / "loose"))
    OutputFolder(str(tmp_path / "out")).prepare()
    (tmp_path / "loose").rename(tmp_path / "out" / "2023")

    order = Order.of(job_record(target="2023/renamed"), "service")

    assert find_paid(order, folder=OutputFolder(str(tmp_path / "out"))).finding.copy == "2023/book"


def test_a_result_that_was_replaced_from_below_is_no_longer_there_from_above(tmp_path):
    first = {"to": "epub", "target": "2023/book.epub"}
    deliver(destination(tmp_path, **first), {"META-INF/container.xml": b"", "text": b"first"})
    below = destination(tmp_path / "2023", "task-2", content=b"edited", to="epub", target="book.epub", overwrite=True)
    deliver(below, {"META-INF/container.xml": b"", "text": b"second"})

    paid = find_paid(Order.of(job_record(**first), "service"), folder=OutputFolder(str(tmp_path)))

    assert (paid.finding.state, paid.proof.remote_id) == ("conflict", "task-1")


class Calls:
    """Counts the times that a file is opened or a folder listed."""

    count = 0

    @classmethod
    def note(cls, event, arguments):
        cls.count += event in ("open", "os.listdir", "os.scandir")


sys.addaudithook(Calls.note)


@pytest.mark.parametrize("to", ["markdown", "epub"])
@pytest.mark.parametrize("identical", [False, True], ids=["one by one", "identical, in one call"])
def test_finding_moved_results_is_linear(tmp_path, to, identical):
    def calls_for(count):
        folder, orders = tmp_path / str(count), []
        (folder / "read").mkdir(parents=True)
        for number in range(count):
            content = b"source %d" % (0 if identical else number)
            job = {"content": content, "to": to, "target": f"book-{number}{'.epub' * (to == 'epub')}"}
            result = archive({"META-INF/container.xml": b"", "document.md": content})
            Path(deliver(destination(folder, **job), result).output).rename(folder / "read" / job["target"])
            orders.append(Order.of(job_record(**job), "service"))
        before, shared = Calls.count, OutputFolder(str(folder))
        for order in orders:
            own = shared if identical else OutputFolder(str(folder))
            assert find_paid(order, folder=own).finding.copy == f"read/{order.name}"
            own.prepare()
        return Calls.count - before

    assert calls_for(40) < 4.2 * calls_for(10)
