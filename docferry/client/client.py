"""The client that applications use. It talks to the ledger alone, and needs no API key."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import batched, islice
from typing import Any, Self, Unpack, cast

from docferry import notify
from docferry.client import in_process
from docferry.client.batch import Batch, find_batch, open_refusals
from docferry.client.erasure import erase
from docferry.client.job import Job, find_job
from docferry.client.routing import account_for
from docferry.client.submit import pipeline, recording
from docferry.client.submit.candidates import task_candidate
from docferry.client.submit.finding import BatchSource, Content, Url
from docferry.client.submit.plan import Plan, make_plan
from docferry.client.submit.submission import Handling, Options, Path, Submission, checked_key
from docferry.client.submit.wants import BatchRequest, Want, outputs
from docferry.errors import InvalidRequest, NotFound
from docferry.files.store import Store
from docferry.ledger import Ledger
from docferry.model.account import SANDBOX, Account
from docferry.model.batch import Row, job_row
from docferry.model.filters import Filters, JobFilter, Moment
from docferry.model.job import UNFINISHED, Status
from docferry.model.public import PaymentDict, To, UsageDict
from docferry.model.reports import BudgetReport, PaymentReport, TenantReport, UsageReport
from docferry.model.spending import Grouping
from docferry.model.status import AccountStatus
from docferry.model.store import StoreReport
from docferry.model.tenants import TenantLimits, checked_limits, tenant_id
from docferry.settings import Settings

_SEARCHED_PER_CALL = 10_000
# The id of the last job or batch of the page before, or its sequence number, which outlasts its record.
type After = str | int | None


class Client:
    """Safe to share between threads and across forks. Arguments that are left out come from the settings."""

    def __init__(
        self,
        redis_url: str | None = None,
        *,
        account: str | None = None,
        sandbox: bool | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.settings = settings or Settings.load(redis_url=redis_url, account=account, sandbox=sandbox)
        self.ledger = Ledger(self.settings)
        #: Set by `docferry convert`, whose jobs only its own worker may launch.
        self.owner: str | None = None
        if self.settings.redis_url is None:
            # The embedded Redis is never started here, or a missing setting would give each server its own ledger.
            self.ledger.reports.now()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.ledger.connection.close()

    def submit(
        self,
        source: Path | Url | Content,
        *,
        to: To,
        out: Path | None = None,
        translate: str | None = None,
        name: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[Options],
    ) -> Job:
        """Records one job. `source` is a path, a URL, bytes or an open file. Its result is named after `name`.

        Without `out`, the result stays in the store until the job's record is dropped.
        """
        submission = self._submission(out, options)
        output, *others = outputs(to, translate, submission.options)
        if others:
            raise InvalidRequest("A job has one output. Use submit_many for several.", field="to")
        want = Want(output, submission.terms, checked_key(idempotency_key))
        return self._submitted(pipeline.submit_one(submission, source, name, want), options)

    def submit_many(
        self,
        sources: Path | Url | Iterable[BatchSource],
        *,
        to: To | Sequence[To] | None = None,
        out: Path | None = None,
        translate: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] | None = None,
        limit: int | None = None,
        approve: Callable[[Plan], bool] | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[Options],
    ) -> Batch:
        """Records a job for each document and output.

        A source is a file, a folder, a URL, a (name, bytes or file) pair, or a row: a dict with `source` and any other
        column of a list. `approve` sees the plan first, and can decline it.
        """
        if limit is not None and idempotency_key is not None:
            message = "A repeat with a limit takes the next documents, so it can't have an idempotency key."
            raise InvalidRequest(message, field="limit")
        submission = self._submission(out, options)
        request = BatchRequest(submission, sources, to, translate, exclude, limit)
        batch_id = submission.start_batch(checked_key(idempotency_key))
        offered = pipeline.batch_candidates(submission, sources, request)
        if approve:
            offered = recording.approved(submission, offered, approve)
        fields = {"id": batch_id, "webhook": options.get("webhook") or None, "tenant_id": submission.terms.tenant_id}
        repeated = recording.record_batch(submission, offered, fields, keyed=idempotency_key is not None)
        batch = self.batch(batch_id)
        batch.repeated = repeated
        if notify.stays_in_process(on_done := options.get("on_done")):
            in_process.call_back(self.settings, on_done, batch.jobs)
        return batch

    def plan(
        self,
        sources: Path | Url | Iterable[BatchSource],
        *,
        to: To | Sequence[To] | None = None,
        out: Path | None = None,
        translate: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] | None = None,
        limit: int | None = None,
        **options: Unpack[Options],
    ) -> Plan:
        """What `submit_many` would convert, skip and refuse. It creates nothing."""
        submission = self._submission(out, options | {"on_done": None})
        request = BatchRequest(submission, sources, to, translate, exclude, limit)
        submission.store = None
        return make_plan(submission, pipeline.batch_candidates(submission, sources, request))

    def submit_task(
        self,
        path: str,
        input: Any,  # noqa: A002
        *,
        out: Path | None = None,
        name: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[Handling],
    ) -> Job:
        """Records a task for an account on a job API, such as Refabric's. Its result is saved as NAME.json."""
        submission = self._submission(out, options, known=Handling)
        candidate = task_candidate(submission, path, input, name, checked_key(idempotency_key))
        return self._submitted(recording.record_job(submission, candidate), options)

    def get(self, job_id: str) -> Job:
        return self.ledger.reports.with_outlooks([Job(self.ledger, find_job(self.ledger, job_id))], forecast=True)[0]

    def jobs(self, *, limit: int | None = 100, after: After = None, **filters: Unpack[Filters]) -> list[Job]:
        """Those that match every filter, newest first. `after` is the id of the last job of the page before."""
        jobs = islice(self._matching(after, min(limit or 500, 500), filters), limit)
        return self.ledger.reports.with_outlooks(jobs, forecast=True)

    def iter_jobs(self, *, after: str | None = None, page: int = 500, **filters: Unpack[Filters]) -> Iterator[Job]:
        pages = batched(self._matching(after, page, filters), page, strict=False)
        return (job for jobs in pages for job in self.ledger.reports.with_outlooks(jobs))

    def search(
        self, text: str, *, limit: int = 50, after: str | None = None, **filters: Unpack[Filters]
    ) -> tuple[list[Job], str | None]:
        """Jobs whose id, remote id, batch, key or source holds `text`, newest first, and the `after` to go on from.

        One call looks at 10,000 jobs at most, so it can find nothing and still have more to look at.
        """
        reports, wanted, found = self.ledger.reports, JobFilter.parse(**filters), list[Job]()
        ids = reports.matching_ids(wanted, self._seq(after))
        if after is None and (exact := reports.jobs([text.strip()])[0]) and wanted.matches(exact):
            return reports.with_outlooks([Job(self.ledger, exact)]), None
        for _ in range(_SEARCHED_PER_CALL // 500):
            chunk = list(islice(ids, 500))
            records = filter(wanted.matches, reports.search(chunk, text.strip()))
            found += reports.with_outlooks(Job(self.ledger, record) for record in records)
            if len(found) > limit:
                return found[:limit], found[limit - 1].id
            if len(chunk) < 500:
                return found, None
        return found, chunk[-1]

    def rows(self, **filters: Unpack[Filters]) -> Iterator[Row[Job]]:
        """One for each source and output, newest first. Unless filtered, then one for each file still refused."""
        newest: dict[tuple[str, str | None, str | None], int] = {}
        for job in self.iter_jobs(**filters):
            row = job_row(job)
            newest.setdefault((row.source, row.to, row.translate), job.record.seq)
            yield row
        if JobFilter.parse(**filters) == JobFilter():
            yield from open_refusals(self.ledger, newest)

    def observe(self, job_id: str) -> Mapping[str, Any] | None:
        """The service's own account of a running job's progress. This alone needs the API key."""
        record = find_job(self.ledger, job_id)
        if record.status != Status.RUNNING or record.remote_id is None or record.turn == "in_parts":
            return None
        # Only this needs httpx, which a submit shouldn't wait for.
        from docferry import providers

        return providers.observe(self.settings, record.account, record.remote_id)

    def batch(self, batch_id: str) -> Batch:
        return Batch(self.ledger, find_batch(self.ledger, batch_id))

    def batches(self, *, limit: int = 100, after: After = None) -> list[Batch]:
        """Newest first. `after` is the id of the last batch of the page before."""
        ids = islice(self.ledger.reports.batch_ids(self._seq(after, find_batch)), limit)
        return [Batch(self.ledger, record) for record in self.ledger.reports.batches(list(ids))]

    def deliveries(self, job_or_batch_id: str) -> list[dict[str, Any]]:
        """The webhooks and callbacks that a job's or a batch's end has caused, each with its log of attempts."""
        job = self.ledger.reports.jobs([job_or_batch_id])[0]
        batches = [] if job else self.ledger.reports.batches([job_or_batch_id])
        if not job and not batches:
            raise NotFound(f"There is no job or batch {job_or_batch_id[:40]!r}.")
        ids = job.deliveries if job else batches[0].deliveries
        return [notify.describe(item) for item in self.ledger.outbox.get(ids)]

    def redeliver(self, delivery_id: str) -> dict[str, Any]:
        """Sends a webhook or a callback again, under the same id."""
        if item := self.ledger.outbox.redeliver(delivery_id):
            return notify.describe(item)
        raise NotFound(f"There is no delivery {delivery_id[:40]!r}.")

    def status(self) -> list[AccountStatus]:
        return list(self.ledger.reports.status().values())

    def stores(self) -> list[StoreReport]:
        """How full each live worker's store is. With no such worker, or on the embedded Redis, this host's own."""
        reports = self.ledger.reports.stores() if self.settings.redis_url else []
        if reports:
            return reports
        return [Store(self.settings).report(self.ledger.stores.uses)]

    def pause(self, account: str | None = None) -> None:
        """Stops create, upload and launch until `resume`. Paid results are still collected."""
        self.ledger.jobs.pause_account(self.account(account), True)

    def resume(self, account: str | None = None) -> None:
        self.ledger.jobs.pause_account(self.account(account), False)

    def cancel_all(self, account: str | None = None, *, every_account: bool = False) -> list[Job]:
        """Cancels the account's unlaunched jobs. Returns those that were unfinished, as they now stand."""
        accounts = [each.id for each in self.ledger.reports.accounts()] if every_account else [self.account(account).id]
        ids = list(self.ledger.reports.job_ids(UNFINISHED, accounts))
        return [Job(self.ledger, outcome.job) for outcome in self.ledger.jobs.control("cancel", ids) if outcome.job]

    def set_budget(self, name: str, pages: int) -> dict[str, Any]:
        """Makes a budget, or changes its size. What is held and spent stays."""
        if not re.fullmatch(r"[\w.@-]{1,64}", name):
            raise InvalidRequest("A budget's name has 1 to 64 letters, digits or any of . _ @ -", field="name")
        if type(pages) is not int or not 0 <= pages <= 10**12:
            raise InvalidRequest("pages must be a whole number, 0 or more.", field="pages")
        self.ledger.jobs.set_budget(name, pages)
        return self.budget(name)

    def budgets(self) -> list[dict[str, Any]]:
        """Each has `name`, `pages`, `held`, `spent`, `left` and `holders`."""
        return [BudgetReport.of(budget).model_dump() for budget in self.ledger.spending.budgets(self._rehearses())]

    def budget(self, name: str) -> dict[str, Any]:
        for budget in self.ledger.spending.budgets(self._rehearses(), [name]):
            return BudgetReport.of(budget).model_dump()
        raise NotFound(f"There is no budget named {name[:64]!r}.", field="name")

    def delete_budget(self, name: str) -> None:
        """Jobs that hold pages in it carry on, and new ones that name it are refused."""
        self.ledger.jobs.set_budget(self.budget(name)["name"], None)

    def set_tenant(self, name: str, **limits: Unpack[TenantLimits]) -> dict[str, Any]:
        """A limit that is left out stays as it is, and None lifts it. Returns the limits, and `held` and `spent`."""
        self.ledger.jobs.set_tenant(name, checked_limits(limits))
        return self.tenant(name)

    def tenant(self, name: str) -> dict[str, Any]:
        """As `set_tenant` returns it. A tenant that is not known yet has no limits."""
        return TenantReport.of(self.ledger.spending.tenant(name, self._rehearses())).model_dump()

    def tenants(self) -> list[dict[str, Any]]:
        """Every tenant that has had a job or a limit, in the order of their names."""
        return [TenantReport.of(tenant).model_dump() for tenant in self.ledger.spending.tenants(self._rehearses())]

    def payments(
        self,
        *,
        tenant: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> list[PaymentDict]:
        """One for each launch that was charged, oldest first. `after` is the id of the last of the page before."""
        found = self.ledger.spending.payments(JobFilter.parse(tenant=tenant, since=since, until=until), after)
        return [cast(PaymentDict, PaymentReport.of(payment).model_dump()) for payment in islice(found, limit)]

    def usage(
        self,
        *,
        by: Grouping = "month",
        tenant: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> list[UsageDict]:
        """The pages that were paid for, by group and account. The service's credits also depend on translation."""
        totals = self.ledger.spending.usage(by, JobFilter.parse(tenant=tenant, since=since, until=until))
        return [cast(UsageDict, UsageReport.of(total).model_dump()) for total in totals]

    def forget(self, *job_ids: str, tenant: str | None = None) -> dict[str, Any]:
        """Erases jobs, or a tenant with all its jobs, and their files in the store. Safe to interrupt and repeat."""
        if bool(job_ids) == (tenant is not None) or not all(isinstance(each, str) for each in job_ids):
            raise InvalidRequest("Name either the ids of the jobs to erase, or a tenant.")
        return erase(self.ledger, jobs=job_ids, tenant_id=None if tenant is None else tenant_id(tenant))

    def account(self, name: str | None = None) -> Account:
        """The account that jobs go to."""
        return account_for(self.settings, self.ledger, name)

    def _rehearses(self) -> bool:
        """Limits are shown with the sandbox's own tally to a client whose jobs go there."""
        return self.account().service == SANDBOX

    def _submitted(self, job: Job, options: Handling) -> Job:
        if notify.stays_in_process(on_done := options.get("on_done")):
            in_process.call_back(self.settings, on_done, [job])
        return job

    def _matching(self, after: After, page: int, filters: Filters) -> Iterator[Job]:
        wanted = JobFilter.parse(**filters)
        if wanted.batch is not None:
            find_batch(self.ledger, wanted.batch)
        return (
            Job(self.ledger, record) for record in self.ledger.reports.matching_jobs(wanted, self._seq(after), page)
        )

    def _seq(self, after: After, find: Callable[[Ledger, str], Any] = find_job) -> int | None:
        if not after:
            return None
        return after if isinstance(after, int) else int(find(self.ledger, after).seq)

    def _submission(self, out: Path | None, options: Handling, known: type = Options) -> Submission:
        # A misspelled `budget` must not pass for no budget.
        if unknown := options.keys() - known.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        return Submission(self.ledger, self.settings, out, options, self.owner)
