from typing import Any

from celery.result import AsyncResult
from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError, CommandParser
from library import ferry


class Command(BaseCommand):
    help = "Erases a customer and their documents, here and in docferry. If it is interrupted, run it again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username")

    def handle(self, username: str, **options: Any) -> None:
        customer = User.objects.filter(username=username).first()
        if customer is None:
            raise CommandError(f"There is no customer named {username!r}.")
        # A new job would make the tenant anew. So first stop the uploads, and leave queued tasks nothing to submit.
        customer.is_active = False
        customer.save(update_fields=["is_active"])
        for document in customer.documents.defer("text"):
            document.file.delete(save=False)
            # A task's result names the tenant, and a revoked task stores no more of it.
            (result := AsyncResult(str(document.task_id))).revoke()
            result.forget()
        report = ferry.client().forget(tenant=ferry.tenant(customer))
        # Last, since a second run needs it.
        customer.delete()
        self.stdout.write(f"Jobs erased: {report['jobs']}. {report['notice']}")
