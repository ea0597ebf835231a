"""A measure with its target, and the table that shows it."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

_RELATIONS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}


@dataclass(frozen=True)
class Target:
    relation: Literal["<", "<=", ">="]
    bound: float
    #: Where a bound that isn't fixed comes from.
    basis: str = ""


@dataclass(frozen=True)
class Row:
    measure: str
    figure: float
    target: Target | None = None
    peers: Mapping[str, float] = field(default_factory=dict)

    @property
    def met(self) -> bool | None:
        return bool(_RELATIONS[self.target.relation](self.figure, self.target.bound)) if self.target else None


def render(rows: Sequence[Row]) -> str:
    peers = list(dict.fromkeys(name for row in rows for name in row.peers))
    lines = [["Measure", "docferry", *peers, "Target", ""], *(_cells(row, peers) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligners = [str.ljust, *[str.rjust] * (1 + len(peers)), str.ljust, str.ljust]
    return "\n".join(
        "  ".join(align(cell, width) for align, cell, width in zip(aligners, line, widths, strict=True)).rstrip()
        for line in lines
    )


def _cells(row: Row, peers: Sequence[str]) -> list[str]:
    figures = [_number(row.figure), *(_number(row.peers[name]) if name in row.peers else "" for name in peers)]
    if not row.target:
        return [row.measure, *figures, "", ""]
    basis = f" ({row.target.basis})" if row.target.basis else ""
    target = f"{row.target.relation} {_number(row.target.bound)}{basis}"
    return [row.measure, *figures, target, "met" if row.met else "MISSED"]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
