"""Keeps a shared server running while any command uses it: `python -m docferry.local.server_supervisor FD COMMAND...`.

Users hold a shared lock on `users.lock`. The system releases it however they die, so the server never outlives them.
FD is the lock on `alive.lock`, which the server inherits too. This imports little: a cold start waits for it.
"""

import fcntl
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress


def main(alive_lock: int, command: list[str]) -> None:
    users = os.open("users.lock", os.O_RDWR)
    unused, changing = threading.Event(), threading.Lock()
    server = subprocess.Popen(command, pass_fds=[alive_lock])

    def stop_when_unused() -> None:
        fcntl.flock(users, fcntl.LOCK_EX)
        with changing:
            unused.set()
            server.terminate()

    threading.Thread(target=stop_when_unused, daemon=True).start()
    while True:
        started = time.monotonic()
        status = server.wait()
        with changing:
            if unused.is_set() or (status > 0 and time.monotonic() - started < 2):
                break
            with suppress(FileNotFoundError):
                os.remove("run")
            server = subprocess.Popen(command, pass_fds=[alive_lock])
    if status == 0 and os.path.exists("run"):
        with open("run") as run, open("stopped-cleanly", "w") as proof:
            proof.write(f"{run.read()} {time.time()}")
    with suppress(FileNotFoundError):
        os.remove("run")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
