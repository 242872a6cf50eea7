"""Holds a sender back while the controller has several of its messages still to read.

Each message costs the controller a turn, and often a sync. Handlers that wait for I/O end one by one, far faster than
that. Their messages would queue in the stream, where nothing can merge them; held back, they leave as one.
"""

# Callers that move in step keep two on their way, and must not have to ask.
UNREAD_MESSAGES = 3


class Window:
    """For one stream, whose first message has been sent."""

    def __init__(self) -> None:
        self._sent, self._heard = 1, 0
        self.is_full = False

    def send(self) -> bool:
        """Count a message. Returns its `asks_heard`."""
        self._sent += 1
        return self._measure()

    def hear(self, heard: int) -> bool:
        """Take the `heard` of a response. Returns whether that has made room."""
        was_full, self._heard = self.is_full, heard
        return not self._measure() and was_full

    def _measure(self) -> bool:
        # The test kit's streams have no queue, and say nothing.
        self.is_full = 0 < self._heard <= self._sent - UNREAD_MESSAGES
        return self.is_full
