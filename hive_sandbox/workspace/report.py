"""What a run changed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hive_sandbox.text import count, printable, some


class Report(NamedTuple):
    """Paths are relative to the workspace. A folder, which ends in a slash, is listed only if no file speaks for it."""

    run_id: str = ""
    can_undo: bool = False
    added: Sequence[str] = ()
    modified: Sequence[str] = ()
    deleted: Sequence[str] = ()
    commits: int = 0
    dropped_commits: int = 0
    """Those that no branch or tag leads to any more."""
    refs: Sequence[str] = ()
    git_changed: bool = False
    not_covered: Sequence[str] = ()
    """Changed, and left out of the snapshot."""
    runs_on_host: Sequence[str] = ()
    quarantined: Sequence[Mapping[str, str]] = ()
    """Each has a `path`, a `reason`, and the place of its `copy`."""
    problems: Sequence[str] = ()

    @property
    def has_changes(self) -> bool:
        return bool(self.added or self.modified or self.deleted or self.git_changed or self.not_covered)

    def summary(self) -> str:
        kinds = {"added": self.added, "modified": self.modified, "deleted": self.deleted}
        parts = []
        if total := sum(map(len, kinds.values())):
            detail = ", ".join(f"{len(paths):,} {kind}" for kind, paths in kinds.items() if paths)
            parts.append(f"{count(total, 'file')} changed ({detail})")
        if self.commits:
            parts.append(count(self.commits, "new commit"))
        if self.dropped_commits:
            parts.append(f"{count(self.dropped_commits, 'commit')} dropped")
        if self.refs:
            parts.append(f"refs changed: {some(self.refs, 3)}")
        elif self.git_changed:
            parts.append("git's state changed")
        if self.not_covered:
            parts.append(f"changed outside the snapshot: {some(self.not_covered, 3)}")
        return "; ".join(parts)

    def warnings(self) -> list[str]:
        """The lines that matter even to someone who asked for quiet."""
        lines = [printable(problem) for problem in self.problems]
        if self.runs_on_host:
            lines.append(f"review these, since a tool on the host runs them by itself: {some(self.runs_on_host, 10)}")
        if self.quarantined:
            items = some([f"{item['path']} ({item['reason']})" for item in self.quarantined])
            lines.append(f"moved aside, since git could run it: {items}")
            lines.append(f"if that was yours, `hive undo {self.run_id} --quarantined` puts it back")
        return lines

    def lines(self) -> list[str]:
        if not self.has_changes:
            return self.warnings()
        undo = f"`hive diff` shows it; `hive undo {self.run_id}` takes it back"
        return [self.summary(), *self.warnings(), *([undo] if self.can_undo else [])]

    def facts(self) -> dict[str, Any]:
        fields = self._asdict().items()
        return {key: list(value) if isinstance(value, tuple) else value for key, value in fields if key != "run_id"}
