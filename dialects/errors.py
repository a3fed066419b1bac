"""The error that users see."""

from xdsl.ir import Operation


class QoptError(Exception):
    """A fault in the user's input. The message gives the cause and the remedy; `op`, if any, gives the place."""

    def __init__(self, message: str, op: Operation | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.op = op
