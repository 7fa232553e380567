"""With a writable config, returns to the host what the agent saved beside the mounted folders."""

import os
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

from hive_sandbox.agents.model import Document
from hive_sandbox.home.config_source import MAX_FILE_BYTES, ConfigSource, format_document, parse_document
from hive_sandbox.home.host_paths import translate
from hive_sandbox.host.files import read_untrusted, write_atomically


class WriteBack:
    def __init__(self, source: ConfigSource, live: Path) -> None:
        self.source, self.live = source, live
        self.before = dict(self._files())

    def save(self) -> Iterator[str]:
        """Yields a line for each file that could not go back under its own name."""
        for name, data in self._files():
            if data == self.before.get(name) or not self.source.folder:
                continue
            original = self.source.originals.get(name, b"" if name in self.source.settings else self.before.get(name))
            data = self._without_adaptations(name, data, original)
            path = Path(os.path.realpath(self.source.folder / name))
            if self.source.policy.refusal(path) or not os.access(_nearest_existing(path), os.W_OK) or path.is_dir():
                yield f"did not save {name}: {path} cannot be written"
                continue
            if path.exists() and (current := path.read_bytes()) != original:
                if current == data or name not in self.before:
                    continue
                path = path.with_name(f"{path.name}.from-sandbox")
                yield f"{name} also changed on the host, so the agent's version is {path}"
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data, (path if path.exists() else self.live / name).stat().st_mode & 0o755)

    def _without_adaptations(self, name: str, data: bytes, original: bytes | None) -> bytes:
        """Apply only the agent's own changes to a settings file that hive edited on the way in."""
        if original is None or self.before.get(name, original) == original:
            return data
        try:
            before, after = (parse_document(name, text) for text in (self.before[name], data))
        except ValueError:
            return original
        after, before = (translate(table, {self.source.target: str(self.source.folder)}) for table in (after, before))
        if name.endswith(".toml"):
            import tomlkit

            commented = tomlkit.parse(original.decode("utf-8-sig"))
            _carry_changes(before, after, commented)
            return tomlkit.dumps(commented).encode()
        document = parse_document(name, original)
        _carry_changes(before, after, document)
        return format_document(name, document)

    def _files(self) -> Iterator[tuple[str, bytes]]:
        for folder, subfolders, files in os.walk(self.live):
            subfolders[:] = [name for name in subfolders if folder != str(self.live) or self._is_config(name)]
            for path in (Path(folder, name) for name in files):
                name = str(path.relative_to(self.live))
                if not self.source.is_private(name) and (data := read_untrusted(path, MAX_FILE_BYTES)) is not None:
                    yield name, data

    def _is_config(self, folder: str) -> bool:
        return folder in self.source.agent.projected or "*" in self.source.agent.projected


def _carry_changes(before: Document, after: Document, onto: MutableMapping[str, Any]) -> None:
    for key in before.keys() - after.keys():
        onto.pop(key, None)
    for key, value in after.items():
        if key in before and value == before[key]:
            continue
        if isinstance(value, dict) and isinstance(before.get(key), dict) and isinstance(onto.get(key, {}), dict):
            onto.setdefault(key, {})
            _carry_changes(before[key], value, onto[key])
        else:
            onto[key] = value


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())
