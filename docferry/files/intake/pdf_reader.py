"""The program that opens PDFs with pdfium, in a process that a document may take down. `readers.py` starts it.

It imports nothing of docferry or of the application, and opens no document's file: it asks for the bytes.

    it says   {"ready": true}                        once
    it hears  {"size": N, "seconds": S, "sent": M}   and the document's first M bytes
    it says   {"read": [POSITION, LENGTH]}           and hears those bytes, as often as it needs
    it says   {"found": {...}}                       and waits for the next document
"""

import ctypes
import json
import os
import resource
import select
import signal
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pypdfium2_raw as pdfium

_IDLE_SECONDS = 60
_BLOCK_BYTES = 1 << 16
_LOCKS = {pdfium.FPDF_ERR_PASSWORD: "password", pdfium.FPDF_ERR_SECURITY: "drm"}


def main(memory_bytes: int) -> None:
    _accept_limits(memory_bytes)
    pdfium.FPDF_InitLibrary()
    _say(ready=True)
    # Until now, standard error went to the parent, to say why a start failed.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    while select.select([sys.stdin], [], [], _IDLE_SECONDS)[0] and (line := sys.stdin.buffer.readline()):
        request = json.loads(line)
        # Processor time, so that a busy host or a slow disk isn't held against a document. Its signal ends the process.
        signal.setitimer(signal.ITIMER_PROF, request["seconds"])
        _say(found=_examine(request["size"], _hear(request["sent"])))


def _accept_limits(memory_bytes: int) -> None:
    # Whatever the application did to this signal and to its sockets is inherited.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    os.set_blocking(sys.stdin.fileno(), True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Refused where a lower limit holds already, and by macOS.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))


def _examine(size: int, start: bytes) -> dict[str, Any]:
    # pdfium goes on using `start` or `access` until the document is closed.
    if len(start) == size:
        document = pdfium.FPDF_LoadMemDocument64(start, size, None)
    else:
        access = _access_through_parent(size)
        document = pdfium.FPDF_LoadCustomDocument(access, None)
    if not document:
        return {"lock": _LOCKS.get(pdfium.FPDF_GetLastError())}
    found = {"pages": pdfium.FPDF_GetPageCount(document)}
    pdfium.FPDF_CloseDocument(document)
    return found


def _access_through_parent(size: int) -> Any:
    # pdfium asks for a few hundred bytes at a time.
    @lru_cache(maxsize=64)
    def block_at(position: int) -> bytes:
        length = min(_BLOCK_BYTES, size - position)
        _say(read=[position, length])
        return _hear(length)

    def fill(_: object, position: int, buffer: Any, length: int) -> bool:
        try:
            address, end = ctypes.addressof(buffer.contents), position + length
            if end > size:
                return False
            for block in range(position - position % _BLOCK_BYTES, end, _BLOCK_BYTES):
                part = block_at(block)[max(0, position - block) : end - block]
                ctypes.memmove(address + max(0, block - position), part, len(part))
        except BaseException:  # ctypes would swallow it, and pdfium would go on without the bytes.
            os._exit(1)
        return True

    access = pdfium.FPDF_FILEACCESS(m_FileLen=size)
    access.m_GetBlock = type(access.m_GetBlock)(fill)
    return access


def _say(**message: object) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def _hear(length: int) -> bytes:
    content = sys.stdin.buffer.read(length)
    if len(content) < length:
        raise EOFError
    return content


if __name__ == "__main__":
    main(int(sys.argv[1]))
