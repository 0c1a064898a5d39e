"""Context managers."""

import math
import threading
import time
from abc import ABC, abstractmethod
from typing import TypeVar

from ._errors import DisconnectedError
from ._log import log

C = TypeVar("C", bound="Closing")

_HURRIED_SECONDS = 1.0


class Closing(ABC):
    """Closes itself at the end of a `with`."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self: C) -> C:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Draining(Closing):
    """Has messages to send before it closes. An exception, such as Ctrl-C, is neither kept waiting nor hidden."""

    @abstractmethod
    def _close(self, deadline: float) -> None: ...

    def _close_quietly(self, hurried: bool) -> None:
        try:
            self._close(time.monotonic() + _HURRIED_SECONDS if hurried else math.inf)
        except DisconnectedError as error:
            log.warning("%s", error)

    def _close_afterwards(self) -> None:
        """For a signal handler that has interrupted a message. Nothing can drain until the handler returns."""
        threading.Thread(target=self._close_quietly, args=(False,), name="tickbus closer", daemon=False).start()

    def __exit__(self, *exception: object) -> None:
        if exception[0] is None:
            self.close()
        else:
            self._close_quietly(hurried=True)
