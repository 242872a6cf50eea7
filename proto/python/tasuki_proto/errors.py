"""The one error type, which crosses the wire as its code and message."""


class TasukiError(Exception):
    """A failure with a stable dotted `code` and a `message` that says what to do."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def misconfigured(message: str) -> TasukiError:
    """For a token, a certificate or a file of them that cannot be used. The message must quote no secret."""
    return TasukiError("access.misconfigured", message)
