"""The Lua keeps the shape that docs/architecture.md describes."""

import re
from dataclasses import fields
from graphlib import TopologicalSorter
from itertools import product
from pathlib import Path

import pytest

from docferry.errors import LedgerUnavailable
from docferry.ledger.outbox import OutboxItem
from docferry.ledger.scripts import LUA, script_source, uses
from docferry.ledger.work import ConversionRecord
from docferry.model.blockers import Blocker
from docferry.model.job import JobRecord
from docferry.model.problems import revive
from docferry.model.records import AccountRecord, BatchRecord, Worker
from docferry.model.spending import Budget, Payment, Tenant

FILES = {path: path.read_text() for path in sorted(LUA.glob("*/*.lua"))}
CODE = {path: re.sub(r"--.*|'[^'\n]*'", "", text) for path, text in FILES.items()}
MODULES = {path.stem.title().replace("_", ""): path for path in FILES if path.parent.name == "lib"}
SCRIPTS = [path for path in FILES if path.parent.name != "lib"]


def test_each_file_names_exactly_the_modules_that_it_uses():
    for path, code in CODE.items():
        used = {
            name for name in (*MODULES, "Constants") if re.search(rf"\b{name}\.", code) and MODULES.get(name) != path
        }
        assert sorted(used) == uses(FILES[path]), path.name


def test_no_module_uses_itself_through_others():
    order = TopologicalSorter({name: uses(FILES[path]) for name, path in MODULES.items()}).static_order()
    assert set(order) == {*MODULES, "Constants"}


def test_each_script_states_its_inputs_and_outcomes_and_compiles(bench):
    for path in SCRIPTS:
        assert re.search(r"^-- In: .*^-- Out: ", FILES[path], re.MULTILINE | re.DOTALL), path.name
        assert bench.clockwork.redis.script_load(script_source(f"{path.parent.name}/{path.stem}"))


@pytest.mark.parametrize(
    ("variables", "schema"),
    [
        ("job|asked|again|holder|leader", JobRecord),
        ("conversion", ConversionRecord),
        ("account", AccountRecord),
        ("batch", BatchRecord),
        ("blocker|refusal|hang|pause", Blocker),
        ("item", OutboxItem),
        ("budget|limit", Budget),
        ("payment", Payment),
        ("tenant", Tenant),
        ("worker", Worker),
    ],
)
def test_every_field_is_in_its_records_schema(variables, schema):
    pattern = rf"(?<![.\w])(?:{variables})\.(\w+)"
    used = {name for code in CODE.values() for name in re.findall(pattern, code)}
    assert used
    assert used - {field.name for field in fields(schema)} == set()


def test_one_function_changes_a_conversions_state():
    assignments = [
        path.name for path, code in CODE.items() for _ in re.findall(r"conversion\.state\b[\w., ]* = ", code)
    ]
    assert assignments == ["conversions.lua"]


def test_an_illegal_move_is_refused_and_changes_nothing(bench):
    job = bench.submit("a")
    lease = bench.lease_for("create")
    with pytest.raises(LedgerUnavailable, match="ILLEGAL_MOVE upload new uploaded"):
        lease.uploaded()
    assert bench.job(job).step == "create"


def test_the_state_diagram_draws_the_table_of_moves():
    table = re.findall(r"(\w+) = \{from = '([\w ]+)', to = '([\w ]+)'\}", FILES[MODULES["Conversions"]])
    moves = {(*pair, name) for name, starts, ends in table for pair in product(starts.split(), ends.split())}
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    assert set(re.findall(r"(\w+) --> (\w+): (\w+)", page)) == moves


def test_every_problem_of_a_script_has_its_words():
    found = re.findall(r"(?:problem\(|wait\(job, )'(\w+)'(?:, (\{[^}]*\}|facts))?", "".join(FILES.values()))
    assert len(found) > 15
    for code, facts in found:
        names = ("name", "pages", "budget", "left") if facts == "facts" else re.findall(r"(\w+) = ", facts)
        stored = {"code": code, "facts": {name: 2 if name in ("pages", "paid_at") else "x" for name in names}}
        assert "$" not in revive(stored).message
