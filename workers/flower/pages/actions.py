"""The pages that change the ledger. GET says what an action would cost, and POST does it."""

from docferry.workers.flower import controls, retries
from docferry.workers.flower.pages.base import Page


class _Action(Page):
    async def show(self, kind: str, subject: str, question: controls.Question) -> None:
        # The browser's Back button must not bring back an offer that has been taken.
        self.set_header("Cache-Control", "no-store")
        name = await self.ask(controls.name_of, kind, subject)
        self.render("question.html", question=question, name=name, back=self.page_of(kind, subject))

    def page_of(self, kind: str, subject: str) -> str:
        return str(self.application.link() if kind == "account" else self.application.link(kind, subject))

    def go_on(self, done: bool, kind: str, subject: str, action: str) -> None:
        """Back to the question, unless it was done."""
        self.redirect(self.page_of(kind, subject) if done else self.application.link(kind, subject, action), status=303)


class Control(_Action):
    async def get(self, kind: str, subject: str, action: str) -> None:
        await self.show(kind, subject, await self.ask(controls.question, kind, subject, action))

    async def post(self, kind: str, subject: str, action: str) -> None:
        done = await self.ask(controls.carry_out, kind, subject, action, self.count("pages"))
        self.go_on(done, kind, subject, action)


class Retry(_Action):
    async def get(self, kind: str, subject: str, action: str) -> None:
        await self.show(kind, subject, await self.ask(retries.question, kind, subject, action))

    async def post(self, kind: str, subject: str, action: str) -> None:
        agreed = retries.Agreement(self.count("seen"), self.count("pages")) if self.words("seen") else None
        self.go_on(await self.ask(retries.carry_out, kind, subject, action, agreed), kind, subject, action)
