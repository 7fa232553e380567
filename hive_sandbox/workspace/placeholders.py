"""Stand-ins for guarded paths that do not exist, since only what exists can be mounted over."""

import os
from collections.abc import Mapping
from contextlib import suppress

from hive_sandbox.workspace.paths import above, names_in, parent, small_text

Placeholders = Mapping[str, str | None]
"""The content of each file, or FOLDER."""

FOLDER, EMPTY = None, ""
OWN_COMMONDIR = "./\n"
"""Says that a git folder is its own common folder. libgit2 needs the slash."""


def needed(wanted: Placeholders, claimed: Placeholders) -> dict[str, str | None]:
    """Those of `wanted` and their parents that are missing, or that only another run put there."""
    mine = {}
    for path, content in wanted.items():
        for step in (path, *above(path)):
            if step not in claimed and os.path.lexists(step):
                break
            mine[step] = content if step == path else FOLDER
    return mine


def create(placeholders: Placeholders) -> None:
    for path, content in sorted(placeholders.items()):
        with suppress(FileExistsError):
            if content is None:
                os.mkdir(path)
            else:
                with open(path, "x") as file:
                    file.write(content)


def unused(placeholders: Placeholders) -> list[str]:
    """Those that nobody has put anything of their own in, the deepest first."""
    found: list[str] = []
    for path, content in sorted(placeholders.items(), reverse=True):
        if os.path.realpath(path) != path:
            continue
        if content is None:
            is_unused = os.path.isdir(path) and all(f"{path}/{name}" in found for name in names_in(path))
        else:
            is_unused = os.path.isfile(path) and (not os.path.getsize(path) or small_text(path) == (content or None))
        if is_unused:
            found.append(path)
    return found


def following_moves(placeholders: Placeholders, moved: Mapping[str, str]) -> dict[str, str | None]:
    """The placeholders where they are now, given the new names of their folders."""
    return {moved.get(parent(path), parent(path)) + path[len(parent(path)) :]: c for path, c in placeholders.items()}
