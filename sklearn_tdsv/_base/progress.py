"""Progress messages for work that turns out to be long."""

import logging
import time

logger = logging.getLogger("sklearn_tdsv")


class Progress:
    """Log at INFO level, at most once every two seconds, so that short work stays quiet."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def report(self, message: str) -> None:
        """Log `message` if it is time."""
        if time.monotonic() - self._last >= 2:
            logger.info(message)
            self._last = time.monotonic()
