"""The limit on what XML may declare. expat allows a hundredfold growth, and the tree is larger again."""

import re
from collections import Counter
from contextlib import suppress
from typing import NoReturn
from xml.parsers import expat

from docferry.files.intake.entries import TooLarge

MAX_GROWTH = 1 << 20
# A namespace is copied into the name of each element.
MAX_NAMESPACE = 256

_REFERENCE = re.compile(r"&([^#&;\s]++);")


def check_growth(xml: str) -> None:
    """Stops at the declaration that goes too far, before it is used. Ill-formed XML is left to its reader."""
    uses, room = Counter(_REFERENCE.findall(xml)), MAX_GROWTH
    sizes = dict.fromkeys(("amp", "lt", "gt", "quot", "apos"), 1)

    def refuse() -> NoReturn:
        raise TooLarge(f"has XML whose declarations could add over {MAX_GROWTH >> 20} MiB to it")

    def on_entity(name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        nonlocal room
        if value and not is_parameter:
            size = len(value) + sum(sizes.get(inner, MAX_GROWTH) for inner in _REFERENCE.findall(value))
            sizes[name] = min(size, MAX_GROWTH)
            if (room := room - size * uses[name]) < 0:
                refuse()

    parser = expat.ParserCreate(namespace_separator="}")
    parser.EntityDeclHandler = on_entity
    # An attribute's default is copied into each element, too.
    parser.AttlistDeclHandler = lambda element, name, kind, default, required: default and refuse()
    parser.StartNamespaceDeclHandler = lambda prefix, uri: len(uri or "") > MAX_NAMESPACE and refuse()
    with suppress(expat.ExpatError):
        parser.Parse(xml, True)
