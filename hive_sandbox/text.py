"""Wording helpers for messages."""

from collections.abc import Callable, Iterable, Sequence

Notify = Callable[[str], None]
"""Receives one status line. Library code reports through this and never prints."""


def silent(_line: str) -> None:
    """A `Notify` that drops everything."""


def printable(value: object, keep: str = "") -> str:
    """Spell out control characters other than `keep`, so that untrusted text cannot drive a terminal."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in str(value))


def status_line(message: object) -> str:
    return "hive: " + printable(message, keep="\n").replace("\n", "\n      ") + "\n"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Name the nearest valid spelling, or all of them when none is near."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(word.casefold()[:200], by_folded, n=1)
    return f"Did you mean {by_folded[near[0]]}?" if near else f"Use one of: {', '.join(by_folded.values())}."


def some(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, and how many were left out."""
    rest = len(names) - limit
    return ", ".join(map(printable, names[:limit])) + (f" and {rest} more" if rest > 0 else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if number < 1000 or unit == "GB":
            break
        number /= 1000
    return f"{number:.0f} {unit}" if unit == "B" or number >= 100 else f"{number:.1f} {unit}"


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
