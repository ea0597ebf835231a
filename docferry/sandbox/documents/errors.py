"""How a conversion says that it can't be done."""


class ConversionFailed(Exception):
    """Ends the task as `failed`, with this code and message."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
