"""A way to stop a run from another thread, or from a signal handler."""

import time


class CancellationToken:
    # No threading.Event, whose lock could deadlock a signal handler.
    cancelled = False

    def cancel(self) -> None:
        self.cancelled = True

    def wait(self, seconds: float) -> bool:
        """Sleeps until the time is up or the token is cancelled, and returns whether it was."""
        end = time.monotonic() + seconds
        while not self.cancelled and time.monotonic() < end:
            time.sleep(0.05)
        return self.cancelled
