"""The program that makes one PDF of others' pages, in a process that a document may take down. `pdfs.py` starts it.

It hears {"seconds": N, "sources": [[DESCRIPTOR, PAGES or null], ...], "target": DESCRIPTOR}, with pages counted from 1.
qpdf copies a page's streams only as it writes them, and can leave out the images that only other pages show.
"""

import json
import resource
import sys
from contextlib import ExitStack, suppress

import pikepdf


def main(memory_bytes: int) -> None:
    request = json.load(sys.stdin)
    for limit, most in {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_CPU: request["seconds"],
        resource.RLIMIT_AS: memory_bytes,
    }.items():
        # Refused where a lower limit holds already, and by macOS.
        with suppress(ValueError):
            resource.setrlimit(limit, (most, most))
    with ExitStack() as files, pikepdf.new() as bound:
        for descriptor, numbers in request["sources"]:
            source = files.enter_context(pikepdf.open(files.enter_context(open(descriptor, "rb"))))
            pages = [source.pages[number - 1] for number in numbers] if numbers else list(source.pages)
            for page in pages:
                page.remove_unreferenced_resources()
            bound.pages.extend(pages)
            # Without this, a layer that is switched off would show.
            if (layers := source.Root.get("/OCProperties")) is not None and "/OCProperties" not in bound.Root:
                bound.Root.OCProperties = bound.copy_foreign(source.make_indirect(layers))
        # A launch that is sent again must be the very same request.
        bound.save(files.enter_context(open(request["target"], "wb")), deterministic_id=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
