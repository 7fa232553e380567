"""The workspace's side of one run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from hive_sandbox.errors import HiveError
from hive_sandbox.plan.additions import Additions
from hive_sandbox.plan.mounts import Mount
from hive_sandbox.plan.path_policy import PathPolicy
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.folders import Folders, project_key
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import Notify, some
from hive_sandbox.workspace import git_guards, unfinished
from hive_sandbox.workspace.git_folders import find_roots
from hive_sandbox.workspace.git_index import Tracked
from hive_sandbox.workspace.hiding import Hidden, remember_secrets, remembered_secrets
from hive_sandbox.workspace.host_builds import host_builds
from hive_sandbox.workspace.host_git import HostGit
from hive_sandbox.workspace.layout import Layout
from hive_sandbox.workspace.left_out import LeftOutRule
from hive_sandbox.workspace.paths import all_shown, within_any

if TYPE_CHECKING:
    from hive_sandbox.workspace.report import Report
    from hive_sandbox.workspace.watch import Watch


class WorkspaceGuard:
    def __init__(
        self,
        request: Request,
        *,
        settings: Settings,
        folders: Folders,
        env: Mapping[str, str],
        policy: PathPolicy,
        run_folder: Path,
    ) -> None:
        """Only looks. The run's id is the name of `run_folder`, which does not exist yet."""
        self._request, self._settings, self._folders = request, settings, folders
        self._staged, self._state = run_folder / "workspace", folders.project_state(request.workspace)
        self._watch: Watch | None = None
        self._is_armed = self._has_started = False

        workspace, tracked = str(request.workspace), Tracked()
        self._git = HostGit(env, workspace)
        self._roots, git_notice = find_roots(workspace, policy, self._git)
        self._run = unfinished.Unfinished(run_folder.name, list(self._roots.all), str(run_folder), request.agent)
        self._layout = Layout(self._roots.all, LeftOutRule(workspace, tracked), put_off_objects=True)
        self._hidden = Hidden(self._layout, tracked, settings.hide, settings.reveal, remembered_secrets(self._state))
        hidden = self._hidden.paths
        self._builds = [path for path in host_builds(self._layout.left_out, workspace) if not within_any(path, hidden)]
        self._guards = git_guards.GitGuards(
            self._roots, self._layout, self._git, self._staged, hidden=hidden, writable=not settings.read_only
        )
        self._mounts = self._plan_mounts()
        self.additions = self._describe(git_notice)

    def arm(self, notify: Notify) -> None:
        """Create what the mounts need, just before `podman run`."""
        self._staged.mkdir(exist_ok=True)
        if self._hidden.paths:
            (self._staged / "empty-file").touch()
            (self._staged / "empty-folder").mkdir()
        self._guards.stage()
        if not self._settings.read_only:
            self._is_armed = True
            self._run = unfinished.claim(self._run, self._guards.placeholders, self._folders)

    def snapshot(self, notify: Notify) -> None:
        """Runs while the container starts, with its command held back."""
        self._guards.copy_records()
        if self._settings.read_only:
            return
        from hive_sandbox.workspace.watch import Watch

        self._layout.complete()
        hidden = [path for path in self._hidden.paths if path not in self._layout.unreadable]
        remember_secrets(self._state, [path for path in hidden if not self._hidden.is_by_setting(path)])
        # Whatever is not the path itself, mounted writable, keeps the sandbox away from that path.
        covered = [p for p, mount in self._mounts.items() if mount.kind == "read-only" or str(mount.source) != p]
        self._watch = Watch(self._run._replace(hidden=hidden), self._folders, self._git, self._settings, notify)
        self._watch.begin(self._request, self._layout, covered)
        del self._layout, self._guards, self._hidden

    def started(self) -> None:
        """The command is about to be let go."""
        self._has_started = True

    def finish(self, status: int) -> "Report | None":
        """Nothing in the container runs any more."""
        return self._watch.finish(status) if self._watch else None

    def close(self) -> None:
        """Always called last. If `started` was not, the command never ran."""
        if self._watch:
            self._watch.close()
        # A run that started and did not finish may still be going, so its closing check is left to `recover`.
        if self._is_armed and not self._has_started:
            from hive_sandbox.workspace.closing import abandon

            abandon(self._folders, self._run.id)

    def _plan_mounts(self) -> dict[str, Mount]:
        inside, cache = self._roots.inside, self._folders.project_cache(self._request.workspace)
        mounts = {
            root: Mount("read-only" if self._settings.read_only else "read-write", Path(root), inside(root))
            for root in self._roots.all
        }
        for path in self._builds:
            mounts[path] = Mount("read-write", cache / "builds" / project_key(Path(path)), inside(path))
        mounts |= {path: mount for path, mount in self._guards.mounts.items() if not within_any(path, self._builds)}
        for path, is_folder in self._hidden.paths.items():
            if not within_any(path, self._builds):
                empty = self._staged / ("empty-folder" if is_folder else "empty-file")
                mounts[path] = Mount("read-only", empty, inside(path))
        for path, mount in mounts.items():
            # Podman would mount at a garbled name, and leave the real one open.
            if "\r" in mount.target or os.fsencode(mount.target).decode(errors="replace") != mount.target:
                raise HiveError(f"cannot guard {path}: Podman cannot spell its name", "Rename it.")
        return mounts

    def _describe(self, git_notice: str) -> Additions:
        def names(paths: "Mapping[str, bool] | list[str]") -> str:
            return some(all_shown(paths, self._roots.workspace))

        notices, note = [git_notice], [git_notice and "The project's git history is not in the sandbox."]
        if hidden := names(self._hidden.paths):
            notices.append(f"hidden from the agent: {hidden} (--reveal PATH shows one)")
            note.append(
                f"These secrets read as empty and must not be committed: {hidden}. The user can `--reveal` one."
            )
        if tracked := names(self._hidden.tracked):
            notices.append(
                f"git tracks {tracked}: its history stays readable, and a commit inside may record it as empty"
            )
        if builds := names(self._builds):
            notices.append(f"built for the host, so the sandbox keeps its own: {builds}")
            note.append(
                f"The sandbox has its own lasting {builds}, empty at first. Install there; it cannot be removed."
            )
        if unguarded := names(self._guards.unguarded):
            notices.append(f"reftable rules out a guard on {unguarded}: it is checked when the run ends, not before")
        has_git = bool(self._guards.placeholders)
        if self._settings.read_only:
            note.append("The workspace is read-only.")
        elif has_git:
            note.append(git_guards.NOTE)
        return Additions(
            tuple(self._mounts.values()),
            git_config=git_guards.GIT_CONFIG if has_git else {},
            notices=tuple(filter(None, notices)),
            note=tuple(filter(None, note)),
        )
