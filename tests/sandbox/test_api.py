from datetime import UTC, datetime

import pytest

from docferry.sandbox.samples import make_epub, make_pdf
from tests.sandbox.customer import member, refusal, wait_until

GERMAN = {"target_language": "de"}


def test_a_task_goes_from_waiting_to_a_result(sandbox, customer):
    sandbox.configure(hold=False, base_seconds=0.02)
    uuid = customer.stage()
    record = customer.read(uuid).json()
    assert record["status"] == "waiting_for_upload"
    assert datetime.fromisoformat(record["expires_at"]) > datetime.now(UTC)

    record = customer.launch(uuid).json()
    assert record["status"] == "running"
    assert "expires_at" not in record
    wait_until(lambda: customer.status(uuid) == "succeeded")
    assert member(customer.result(uuid)) == "A short letter.\n"


def test_nothing_is_launched_without_a_file_or_fetched_without_a_result(customer):
    assert refusal(customer.launch(customer.create())) == (400, "SANDBOX_NOT_UPLOADED")
    assert refusal(customer.api.get(f"/transforms/{customer.start()}/download-urls")) == (400, "SANDBOX_NO_RESULT")


@pytest.mark.parametrize(("name", "status"), [("", 400), ("📖" * 255, 201), ("a" * 256, 400)], ids=["0", "255", "256"])
def test_a_filename_has_1_to_255_code_points(customer, name, status):
    assert customer.post_create(name).status_code == status


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("pdf", {"output_format": "docx"}),
        ("pdf", {"colour": "red"}),
        ("pdf", {"target_language": None}),
        ("pdf", {"target_language": "zh-cn"}),
        ("pdf", {"translation_prompt": "Be brief."}),
        ("pdf", {"translation_prompt": " ", **GERMAN}),
        ("pdf", {"rendering_mode": "bilingual"}),
        ("pdf", {"rendering_mode": "source", **GERMAN}),
        ("pdf", {"output_format": "pdf"}),
        ("pdf", {"output_format": "pdf", "rendering_mode": "bilingual", **GERMAN}),
        ("pdf", {"notification_email": "nobody"}),
        ("epub", {"output_format": "markdown", **GERMAN}),
        ("epub", {"output_format": "epub"}),
        ("epub", {"output_format": "epub", "refinement": "disabled", **GERMAN}),
    ],
)
def test_impossible_parameters_are_refused(customer, kind, parameters):
    uuid = customer.stage(make_epub("Text") if kind == "epub" else make_pdf("Text"), kind=kind)
    assert refusal(customer.launch(uuid, **parameters)) == (400, "SANDBOX_INVALID_REQUEST")
    assert customer.status(uuid) == "waiting_for_upload"


def test_the_same_normalized_launch_returns_the_task_even_after_failure(sandbox, customer):
    uuid = customer.start()
    sandbox.fail(uuid, "BROKEN", "It broke.")
    record = customer.launch(uuid, rendering_mode="source", refinement="disabled").json()
    assert (record["status"], record["error"]) == ("failed", {"code": "BROKEN", "message": "It broke."})
    assert refusal(customer.launch(uuid, output_format="epub")) == (409, "TRANSFORM_ALREADY_LAUNCHED")


def test_a_launch_beyond_the_cap_keeps_its_file_and_deadline(sandbox, customer):
    strangers, running, fourth = sandbox.occupy(2), customer.start(), customer.stage()
    before = customer.read(fourth).json()
    assert refusal(customer.launch(fourth)) == (409, "TRANSFORM_CONCURRENCY_LIMIT")
    assert customer.read(fourth).json() == before
    assert customer.launch(running).status_code == 200

    sandbox.cancel(strangers[0])
    assert customer.status(strangers[0]) == "cancelled"
    assert customer.launch(fourth).status_code == 200


def test_tasks_and_the_cap_belong_to_the_user_behind_the_key(sandbox, customer_of):
    user = sandbox.api_key
    sandbox.configure(slots=1, keys={"first": user, "second": user, "other": f"not-{user}"})
    first, second, other, unknown = (customer_of(sandbox, key) for key in ("first", "second", "other", "unknown"))
    uuid = first.start()
    assert second.listed("running") == [uuid]
    assert second.launch(second.stage()).status_code == 409
    assert other.read(uuid).status_code == 404
    assert other.launch(other.stage()).status_code == 200
    assert unknown.read(uuid).status_code == 401
    sandbox.configure(any_key=True)
    assert unknown.read(uuid).status_code == 404


def test_credit_runs_out_for_new_launches_only(sandbox, customer):
    sandbox.configure(credit=1)
    paid, unpaid = customer.start(), customer.stage()
    assert refusal(customer.launch(unpaid)) == (402, "OOMOL_INSUFFICIENT_CREDIT")
    assert customer.launch(paid).status_code == 200
    sandbox.configure(credit=1)
    assert customer.launch(unpaid).status_code == 200


def test_expired_tasks_answer_404_and_leave_the_lists(sandbox, customer):
    sandbox.configure(result_lifetime=0)
    finished, by_hand = customer.convert(), customer.start()
    sandbox.configure(result_lifetime=None, upload_deadline=0)
    waiting = customer.create()
    sandbox.expire(by_hand)
    assert [customer.read(uuid).status_code for uuid in (finished, by_hand, waiting)] == [404] * 3
    assert [customer.listed(name) for name in ("waiting-for-upload", "running", "finished")] == [[]] * 3


def test_only_a_users_most_recently_finished_tasks_are_kept(own_sandbox, customer_of):
    own_sandbox.configure(results_kept=2, any_key=True)
    customer, other = customer_of(own_sandbox), customer_of(own_sandbox, "other")
    others, waiting = other.convert(), customer.create()
    slow, failed, quick = customer.start(), customer.start(), customer.convert()
    own_sandbox.fail(failed)
    link = customer.result_url(quick)
    assert customer.listed("finished") == [quick, failed]

    own_sandbox.finish(slow)
    assert customer.listed("finished") == [failed, slow]
    assert (customer.read(quick).status_code, customer.storage.get(link).status_code) == (404, 404)

    own_sandbox.restart()
    customer, other = customer_of(own_sandbox), customer_of(own_sandbox, "other")
    last = customer.convert()
    assert customer.listed("finished") == [last, slow]
    assert (other.status(others), customer.status(waiting)) == ("succeeded", "waiting_for_upload")


def test_a_limit_that_is_set_later_applies_when_the_next_task_finishes(sandbox, customer):
    sandbox.occupy(150)
    sandbox.finish()
    sandbox.configure(results_kept=1)
    assert len(customer.listed("finished")) == 150

    last = customer.convert()
    assert customer.listed("finished") == [last]


@pytest.mark.parametrize(("order", "arrange"), [("oldest", list), ("newest", reversed), ("shuffled", sorted)])
def test_lists_come_in_pages_of_the_served_size(sandbox, customer, order, arrange):
    sandbox.configure(page_size=2, list_order=order)
    uuids = [customer.create() for _ in range(5)]
    assert customer.listed("waiting-for-upload") == list(arrange(uuids))
    assert [len(request.listed) for request in sandbox.requests("list_waiting")[-3:]] == [2, 2, 1]


def test_a_list_needs_its_slash_a_fair_limit_and_its_own_cursor(customer):
    customer.create()
    customer.create()
    cursor = customer.api.get("/transforms/waiting-for-upload/?limit=1").json()["next_cursor"]
    assert customer.api.get("/transforms/running").status_code == 404
    for query in ({"limit": 0}, {"limit": 101}, {"cursor": cursor}, {"cursor": "made up"}):
        assert customer.api.get("/transforms/running/", params=query).status_code == 400


def test_rename_notification_observation_and_refund(sandbox, customer):
    uuid = customer.start()
    api, path, mail = customer.api, f"/transforms/{uuid}", {"notification_email": "reader@example.com"}
    assert api.patch(path, json={"input_filename": "new.pdf"}).json()["input_filename"] == "new.pdf"
    api.patch(path, json={"input_filename": None})
    assert "input_filename" not in customer.read(uuid).json()
    assert api.patch(f"{path}/notification", json=mail).json() == mail | {"notification_language": "en"}
    assert api.get(f"{path}/observation").json()["progress"]["pages"] == 1
    assert api.get(f"{path}/observation?preview_limit=501").status_code == 200
    language = {"notification_language": "de-DE"}
    assert api.patch(f"{path}/notification", json=language).json() == mail | language
    no_address = language | {"notification_email": None}
    assert api.patch(f"{path}/notification", json=no_address).json() == no_address
    assert api.post(f"{path}/refund").status_code == 400

    sandbox.fail(uuid)
    assert api.patch(f"{path}/notification", json=mail).status_code == 400
    assert api.get(f"{path}/observation").json() == {"status": "failed"}
    api.post(f"{path}/refund").raise_for_status()
    assert customer.read(uuid).json()["refund_status"] == "submitted"


@pytest.mark.parametrize(
    ("envelope", "keys"), [("nested", {"error"}), ("top-level", {"code", "message"}), ("bare", set())]
)
def test_error_envelopes(sandbox, customer, envelope, keys):
    sandbox.configure(error_envelope=envelope)
    assert set(customer.read("missing").json()) == keys
