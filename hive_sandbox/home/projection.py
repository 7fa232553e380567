"""Lays one host config folder out in the sandbox: folders as mounts, files as copies."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from hive_sandbox.home.config_source import ConfigSource, format_document, parse_document
from hive_sandbox.home.staging import Staging
from hive_sandbox.plan.mounts import HOME, WORKSPACE, Mount
from hive_sandbox.plan.podman_args import can_spell

LINK_DEPTH, WIDE_LINK_DEPTH = 12, 3


class Projection:
    def __init__(self, source: ConfigSource, staging: Staging, *, writable: bool) -> None:
        self.source, self.staging, self.writable = source, staging, writable
        self.folders = {name: real for name, real in source.entries.items() if self._can_mount(name, real)}
        self.offered = f"{HOME}/.hive-source/{source.agent.name}"

    def _can_mount(self, name: str, real: Path) -> bool:
        # A mount's parents would belong to root, and an overlay keeps a read-only folder read-only.
        return "/" not in name and can_spell(name, overlay=True) and real.is_dir() and os.access(real, os.W_OK)

    @property
    def _alias(self) -> str | None:
        """The folder's host path, where links stand in for it, since scripts name their neighbours by it."""
        path = str(self.source.folder)
        is_free = not f"{path}/".startswith((f"{HOME}/", f"{WORKSPACE}/", "/hive/", "/mnt/"))
        return path if self.folders and is_free and path.count("/") > 1 and path.isprintable() else None

    def mounts(self) -> Iterator[Mount]:
        if self.source.entries:
            yield Mount("read-only", self.staging.path(self.source.target), self.offered)
        for name, real in self.folders.items():
            yield Mount("read-write" if self.writable else "overlay", real, f"{self.source.target}/{name}")
            yield Mount("read-only", real, f"{self.offered}/{name}")
        if self._alias:
            yield Mount("read-only", self.staging.path(self._alias), self._alias)

    def stage_files(self) -> None:
        source = self.source
        self.staging.folder(source.target)
        for name, real in source.entries.items():
            if name in self.folders:
                self.staging.folder(f"{source.target}/{name}")
            elif real.is_file():
                self.staging.copy(real, f"{source.target}/{name}")
            if self._alias:
                self.staging.link(f"{self._alias}/{name}", f"{source.target}/{name}")

    def stage_folders(self, mounted: Mapping[Path, str]) -> list[str]:
        """Copy what cannot be mounted, and what links point to. Returns the links that copies replace."""
        folders = {name: real for name, real in self.source.entries.items() if real.is_dir()}
        if not folders:
            return []
        from hive_sandbox.home.linked_content import LinkedContent

        content, replaced = LinkedContent(self.source, self.staging, mounted), []
        for name, real in folders.items():
            target = f"{self.source.target}/{name}"
            if name not in self.folders:
                content.copy(real, target)
            elif not self.writable:
                depth = WIDE_LINK_DEPTH if name in self.source.agent.wide else LINK_DEPTH
                replaced += content.replace_links(real, target, depth)
        return replaced

    def stage_settings(self) -> None:
        source = self.source
        for name, document in source.settings.items():
            original = source.originals.get(name)
            if name in source.unreadable:
                continue
            if document != (parse_document(name, original) if original else {}):
                target = f"{HOME}{name[1:]}" if name.startswith("~/") else f"{source.target}/{name}"
                self.staging.write(target, format_document(name, document))
