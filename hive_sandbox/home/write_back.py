"""With a writable config, returns to the host what the agent saved beside the mounted folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from hive_sandbox.home.config_source import MAX_FILE_BYTES, ConfigSource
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
            path = Path(os.path.realpath(self.source.folder / name))
            if self.source.policy.refusal(path) or not os.access(_nearest_existing(path), os.W_OK) or path.is_dir():
                yield f"did not save {name}: {path} cannot be written"
                continue
            if path.exists() and (current := path.read_bytes()) != self.before.get(name):
                if current == data or name not in self.before:
                    continue
                path = path.with_name(f"{path.name}.from-sandbox")
                yield f"{name} also changed on the host, so the agent's version is {path}"
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data, (path if path.exists() else self.live / name).stat().st_mode & 0o755)

    def _files(self) -> Iterator[tuple[str, bytes]]:
        for folder, subfolders, files in os.walk(self.live):
            subfolders[:] = [name for name in subfolders if folder != str(self.live) or self._is_config(name)]
            for path in (Path(folder, name) for name in files):
                name = str(path.relative_to(self.live))
                if not self.source.is_private(name) and (data := read_untrusted(path, MAX_FILE_BYTES)) is not None:
                    yield name, data

    def _is_config(self, folder: str) -> bool:
        return folder in self.source.agent.projected or "*" in self.source.agent.projected


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())
