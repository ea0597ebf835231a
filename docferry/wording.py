"""How an interface puts an error's facts and remedy into its own words."""

from collections.abc import Mapping
from string import Template
from typing import Any, ClassVar, Literal, Protocol

Remedy = Literal[
    "retry",
    "retry_paying",
    "redo",
    "redo_paying",
    "abandon",
    "cancel_batch",
    "show",
    "set_budget",
    "resume_job",
    "resume_batch",
    "resume_account",
]


class Statement(Protocol):
    """`template` names its facts as `$name`, and its remedy as `$remedy`. One that has neither is plain text."""

    code: str
    template: str
    # A fact whose name ends in `path` is a location. A fact may be another statement.
    facts: Mapping[str, Any]
    remedy: Remedy | None


class Wording:
    """The words of the command line, which Python programs get too."""

    commands: ClassVar[Mapping[Remedy, str]] = {
        "retry": "docferry retry $job",
        "retry_paying": "docferry retry $job --pay",
        "redo": "docferry retry $job --redo",
        "redo_paying": "docferry retry $job --redo --pay",
        "abandon": "docferry cancel $job --abandon",
        "cancel_batch": "docferry cancel $batch",
        "show": "docferry show $job",
        "set_budget": "docferry budget set NAME PAGES",
        "resume_job": "docferry resume $job",
        "resume_batch": "docferry resume $batch",
        "resume_account": "docferry resume$account_options",
    }

    def say(self, statement: Statement, template: str | None = None) -> str:
        template = template or statement.template
        if not statement.facts and not statement.remedy:
            return template
        words = {name: self._fact(name, value) for name, value in statement.facts.items()}
        command = Template(self.command(statement.remedy)).safe_substitute(words) if statement.remedy else ""
        return Template(template).safe_substitute(words, remedy=command)

    def command(self, remedy: Remedy) -> str:
        return self.commands[remedy]

    def location(self, location: str) -> str:
        return location

    def field(self, name: str) -> str:
        return name

    def _fact(self, name: str, value: Any) -> str:
        if hasattr(value, "template"):
            return self.say(value).rstrip(".")
        return self.location(value) if name.endswith("path") else str(value)


COMMAND_LINE = Wording()
