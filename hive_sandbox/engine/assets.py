"""The Containerfiles and the entrypoint."""

from pathlib import Path


def asset(name: str) -> Path:
    package = Path(__file__).parents[1]
    # The wheel has the folder inside the package, and a checkout beside it.
    shipped = package / "containerfiles" / name
    return shipped if shipped.exists() else package.parent / "containerfiles" / name
