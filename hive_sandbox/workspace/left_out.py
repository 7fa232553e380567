"""The rule for which folders a snapshot leaves out: those that a tool can make again."""

from hive_sandbox.workspace.git_index import Tracked
from hive_sandbox.workspace.layout import Listing
from hive_sandbox.workspace.paths import above, is_within, name_of, small_text

CACHES = frozenset((
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".parcel-cache", ".turbo", ".sass-cache",
))  # fmt: skip
DEPENDENCIES = frozenset((
    "node_modules", "bower_components", ".pnpm-store", ".tox", ".nox", ".pixi", ".dart_tool", ".stack-work",
))  # fmt: skip
BUILDS = frozenset((
    "build", "_build", ".build", "dist", "out", "target", "obj", "coverage", ".next", ".nuxt", ".svelte-kit",
    ".angular", ".gradle", ".cache", ".zig-cache", "DerivedData",
))  # fmt: skip
VENDORED = frozenset(("vendor", "deps", "Pods"))
"""People also keep their own work under these names and those of BUILDS, so git must ignore the folder."""
VIRTUAL_ENV = "pyvenv.cfg"


class LeftOutRule:
    def __init__(self, workspace: str, tracked: Tracked) -> None:
        self.workspace, self.tracked = workspace, tracked

    def __call__(self, path: str, listing: Listing | None) -> bool:
        name = name_of(path)
        if listing is not None:
            fits = VIRTUAL_ENV in listing.files or "CACHEDIR.TAG" in listing.files or "conda-meta" in listing.folders
        elif name in BUILDS or name in VENDORED:
            fits = is_ignored(path, self.workspace)
        else:
            fits = name in DEPENDENCIES or name in CACHES
        return fits and (name == "__pycache__" or not self.tracked.has_under(path))


def is_ignored(path: str, workspace: str) -> bool:
    """Knows only the plain spellings in `.gitignore` files. For its callers, False is the safe answer."""
    name = name_of(path)
    for folder in above(path):
        if not is_within(folder, workspace):
            break
        lines = {line.strip().removesuffix("/*").rstrip("/") for line in small_text(f"{folder}/.gitignore").split("\n")}
        inner = path[len(folder) :]
        if not lines.isdisjoint((name, f"**/{name}", inner, inner[1:])):
            return True
    return False
