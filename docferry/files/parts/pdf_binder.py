"""The program that makes one PDF of others' pages, in a process that a document may take down. `pdfs.py` starts it.

It hears {"seconds": N, "sources": [[DESCRIPTOR, RANGE or null], ...], "target": DESCRIPTOR}.
A job of qpdf's copies a page's streams only as it writes them, where pikepdf's own methods would hold them in memory.
"""

import json
import resource
import sys
from contextlib import suppress

import pikepdf

# A launch that is sent again must be the very same request, so the file's id is made from its content.
_OPTIONS = {"deterministicId": "", "decrypt": "", "removeUnreferencedResources": "yes", "objectStreams": "generate"}
# What else a document has, such as its outline and attachments, would be in every part. A layer that is off stays so.
_KEPT = {"/Type", "/Pages", "/OCProperties", "/AcroForm"}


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
    pages = [
        {"file": f"/dev/fd/{descriptor}", "range": spelling or "1-z"} for descriptor, spelling in request["sources"]
    ]
    files = {"inputFile": pages[0]["file"], "pages": pages, "outputFile": f"/dev/fd/{request['target']}"}
    job = pikepdf.Job(json.dumps(files | _OPTIONS))
    bound = job.create_pdf()
    for name in set(bound.Root.keys()) - _KEPT:
        del bound.Root[name]
    job.write_pdf(bound)


if __name__ == "__main__":
    main(int(sys.argv[1]))
