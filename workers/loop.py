"""A background thread that does a round of work, then sleeps until more is due or the ledger wakes it."""

import logging
import threading
from abc import ABC, abstractmethod

from docferry.errors import DocferryError
from docferry.ledger import Ledger
from docferry.ledger.connection import WakeUp

log = logging.getLogger("docferry.worker")


class Loop(ABC):
    def __init__(self, ledger: Ledger, name: str) -> None:
        self.ledger = ledger
        self._wake_up = WakeUp(ledger.connection, name)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    @abstractmethod
    def round(self) -> float:
        """Returns the seconds until the next round."""

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._wake_up.ring()
            self._thread.join(timeout=2)

    def _run(self) -> None:
        complaint = None
        while not self._stopping.is_set():
            sleep = 0.5
            try:
                sleep = self.round()
                if complaint:
                    log.warning("The %s loop is working again.", self._thread.name)
                complaint = None
            except Exception as error:
                if complaint != str(error):
                    unexpected = not isinstance(error, DocferryError)
                    log.warning("The %s loop will keep trying: %s", self._thread.name, error, exc_info=unexpected)
                complaint = str(error)
            self._wake_up.wait(sleep)
