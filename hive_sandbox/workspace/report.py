"""What a run changed."""

from typing import Any, NamedTuple


class Report(NamedTuple):
    def lines(self) -> list[str]:
        return []

    def facts(self) -> dict[str, Any]:
        return {}
