"""The one error that hive shows to users."""

USAGE = 2
TIMED_OUT = 124
CANNOT_LAUNCH = 125


class HiveError(Exception):
    """A failure with its cause (`message`), its cure (`hint`) and an exit status."""

    def __init__(self, message: str, hint: str = "", status: int = CANNOT_LAUNCH) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.status = status

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message
