"""Makes a task's private clone. Host git is done with it before it takes its name, and never returns."""

import hashlib
import os
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hive_sandbox.host.files import read_untrusted
from hive_sandbox.plan.additions import git_config_variables
from hive_sandbox.settings.model import Settings
from hive_sandbox.tasks.capture import scratch_folder
from hive_sandbox.tasks.model import BRANCH_PREFIX, Task
from hive_sandbox.tasks.repository import Git, Repository, joined
from hive_sandbox.tasks.store import TaskFolder
from hive_sandbox.workspace.secrets import is_listed, is_revealed

AGENT_OWNER = struct.pack(">II", 1000, 1000)
CHECKOUT_CONFIG = {"checkout.workers": "0", "index.version": "2", "core.fsync": "pack,pack-metadata"}


def object_format(commit: str) -> str:
    return "sha1" if len(commit) == 40 else "sha256"


def make_clone(repository: Repository, task: Task, folder: TaskFolder, settings: Settings) -> None:
    """The clone gets copies of what branches and tags reach: no stash, other task, remote, hook or config."""
    refs = _shared_refs(repository) | {f"refs/heads/{task.branch}": task.start}
    tips = "".join(f"{tip}\n" for tip in set(refs.values())).encode()
    with scratch_folder(folder.path) as scratch:
        draft = scratch / "clone"
        own = draft / ".git"
        draft.mkdir()
        git = Git(draft, {**repository.env, **git_config_variables(CHECKOUT_CONFIG)})
        git = git.with_env(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
        git.output("init", "--template=", f"--object-format={object_format(task.start)}", "-b", task.branch)
        for name in ("info", "hooks"):
            (own / name).mkdir()
        for name in ("shallow", "info/exclude"):
            if content := read_untrusted(repository.path(name), 1 << 26):
                (own / name).write_bytes(content)

        borrowing = git.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES=_quoted(repository.path("objects")))
        is_partial = any(key.endswith((".promisor", ".partialclone")) for _, key, _ in repository.config)
        # Packed objects are copied as they are, and no time goes into compressing the loose ones.
        pack = ["pack-objects", "--revs", "--quiet", "--delta-base-offset", "--window=0", "--compression=0"]
        pack += ["--missing=allow-any"] if is_partial else []
        with ThreadPoolExecutor(1) as pool:
            packing = pool.submit(borrowing.output, *pack, ".git/objects/pack/pack", stdin=tips)
            borrowing.output("read-tree", "--reset", "-u", task.start)
            packing.result()

        (own / "packed-refs").write_bytes(os.fsencode("".join(f"{refs[ref]} {ref}\n" for ref in sorted(refs))))
        if settings.hide:
            _blank_hidden_files(git, settings)
        _spare_rereading(draft, object_format(task.start))
        shutil.copy2(own / "index", folder.index)
        folder.tips.write_bytes(tips)
        draft.rename(folder.clone)


def _shared_refs(repository: Repository) -> dict[str, str]:
    listing = repository.text(
        "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags", "refs/remotes"
    )
    refs = dict(line.split(" ") for line in listing.split("\n") if line)
    return {ref: tip for ref, tip in refs.items() if not ref.startswith(f"refs/heads/{BRANCH_PREFIX}")}


def _blank_hidden_files(git: Git, settings: Settings) -> None:
    """Tracked files under `workspace.hide` read as empty, and git is told to overlook that."""
    tracked = git.fields("ls-files", "-z")
    listed = (path for path in tracked if is_listed(path, settings.hide) and not is_revealed(path, settings.reveal))
    hidden = [path for path in listed if (git.folder / path).is_file() and not (git.folder / path).is_symlink()]
    git.output("update-index", "--assume-unchanged", "-z", "--stdin", stdin=joined(hidden))
    for path in hidden:
        (git.folder / path).write_bytes(b"")


def _quoted(path: Path) -> str:
    """The variable is a list, so a colon in a path needs git's quoting."""
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _spare_rereading(checkout: Path, algorithm: str) -> None:
    """Git reads a file again if its owner has changed, as it has inside a sandbox, or if it is as new as the index."""
    index = checkout / ".git/index"
    written, digest_size = int(index.stat().st_mtime), hashlib.new(algorithm).digest_size
    data, top, is_mapped = bytearray(index.read_bytes()[:-digest_size]), os.fsencode(checkout) + b"/", os.getuid() != 0
    # Format 2: a 12-byte header; each entry has ten numbers, a hash, two bytes of flags and a padded path.
    at, path_offset = 12, 40 + digest_size + 2
    for _ in range(int.from_bytes(data[8:12])):
        end = data.index(0, at + path_offset)
        if is_mapped:
            data[at + 28 : at + 36] = AGENT_OWNER
        if int.from_bytes(data[at + 8 : at + 12]) >= written:
            path = top + data[at + path_offset : end]
            os.utime(path, (written - 1, written - 1), follow_symlinks=False)
            struct.pack_into(">4I", data, at, *divmod(os.lstat(path).st_ctime_ns, 10**9), written - 1, 0)
        at += (end - at + 8) & ~7
    index.write_bytes(data + hashlib.new(algorithm, data).digest())
    os.utime(index, (written, written))
