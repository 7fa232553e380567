"""Random trees, random damage, and kills at every step."""

import os
import random
import signal
import stat
from itertools import count

import pytest

from hive_sandbox.host.files import remove_tree
from hive_sandbox.text import silent
from hive_sandbox.workspace import capture, store, tree
from hive_sandbox.workspace.history import History
from hive_sandbox.workspace.recovery import recover
from hive_sandbox.workspace.undo import Undo
from tests.support.workspace import picture, run, shell

NAMES = ["a", "b", "c.txt", "build", "é ü", "new\nline", os.fsdecode(b"\xff\xfe"), "-rf", "a-b", "*", "x" * 250]


def everything(root):
    return sorted(path for path in root.rglob("*") if not any(p.is_symlink() for p in path.parents))


def create(rng, root, outside):
    folders = [root, *(path for path in everything(root) if path.is_dir() and not path.is_symlink())]
    make(rng, rng.choice(folders) / rng.choice(NAMES), outside)


def make(rng, path, outside):
    if os.path.lexists(path):
        return
    kind = rng.choices(["file", "folder", "link", "pipe"], [6, 5, 2, 0.3])[0]
    if kind == "file":
        path.write_bytes(rng.randbytes(rng.choice([0, 1, 50, 50, 3000])))
        path.chmod(rng.choice([0o644, 0o600, 0o755, 0o4755]))
    elif kind == "folder":
        path.mkdir(rng.choice([0o755, 0o700]))
    elif kind == "link":
        path.symlink_to(rng.choice([outside, outside / "a", "a", "..", "nowhere"]))
    else:
        os.mkfifo(path)


def damage(rng, root, outside):
    if not (paths := everything(root)):
        return
    path, action = rng.choice(paths), rng.choice(["create", "delete", "swap", "rewrite", "rename", "hardlink"])
    is_file = stat.S_ISREG(path.lstat().st_mode)
    other = path.with_name(rng.choice(NAMES))
    if action == "create":
        create(rng, root, outside)
    elif action in ("delete", "swap"):
        remove_tree(path) if path.is_dir() else path.unlink()
        if action == "swap":
            make(rng, path, outside)
    elif action == "rewrite" and is_file:
        # The same size and the same mtime.
        before = path.stat()
        path.write_bytes(rng.randbytes(before.st_size))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif action == "rename" and not os.path.lexists(other):
        path.rename(other)
    elif action == "hardlink" and is_file and not os.path.lexists(other):
        os.link(path, other)


def change_modes(rng, root, modes):
    paths = [path for path in everything(root) if not path.is_symlink()]
    for path in sorted(rng.sample(paths, min(3, len(paths))), reverse=True):
        path.chmod(rng.choice(modes))


def damaged_project(user, seed):
    rng, outside = random.Random(seed), user.write("~/outside/a", "private").parent
    for _ in range(40):
        create(rng, user.project, outside)
    change_modes(rng, user.project, [0o755, 0o711, 0o775])
    before = picture(user.project)
    with run(user) as made:
        for _ in range(25):
            damage(rng, user.project, outside)
        change_modes(rng, user.project, [0, 0o111, 0o444, 0o555, 0o777])
    return before, made.id


def undo(user, run_id):
    history = History(user.folders, user.project)
    return Undo(history, history.find(run_id), user.env, 1 << 30, silent).changes()


@pytest.mark.parametrize("seed", range(60))
def test_undo_restores_a_random_tree_and_can_be_undone(user, seed):
    before, run_id = damaged_project(user, seed)
    after, outside = picture(user.project), picture(user.home / "outside")
    assert after != before

    undone = undo(user, run_id)
    assert (undone.failed, undone.lost) == ([], [])
    assert picture(user.project) == before
    undo(user, undone.id)
    assert picture(user.project) == after
    assert picture(user.home / "outside") == outside
    remove_tree(user.project)


def killed_at(step, targets, work):
    """Run `work` in a child that is killed just before its `step`th call of any target. False if it got through."""
    if not (child := os.fork()):
        try:
            calls = count()

            def counted(original):
                def call(*args, **options):
                    if next(calls) == step:
                        os.kill(os.getpid(), signal.SIGKILL)
                    return original(*args, **options)

                return call

            for owner, name in targets:
                setattr(owner, name, counted(getattr(owner, name)))
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("step", [0, 1, 2, 3, 5, 8, 11, 14, 17, 20])
def test_a_killed_undo_is_finished_by_the_next(user, step):
    before, run_id = damaged_project(user, 7)
    targets = [
        (tree.os, "rename"),
        (tree.os, "mkdir"),
        (tree.os, "unlink"),
        (tree.os, "rmdir"),
        (store.Store, "commit"),
    ]
    assert killed_at(step, targets, lambda: undo(user, run_id))

    recover(user.folders, silent)
    undo(user, run_id)
    assert picture(user.project) == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("step", [0, 3, 9])
def test_a_killed_snapshot_loses_nothing(user, step):
    user.make_repository()
    user.write("notes", "one")
    start = picture(user.project)
    with run(user) as first:
        user.write("notes", "two")
    for index in range(9):
        user.write(f"more/{index}", os.urandom(900_000))
    before = picture(user.project)

    def launch():
        with run(user):
            pass

    assert killed_at(step, [(capture.Capture, "keep"), (store.Store, "commit")], launch)
    remove_tree(user.folders.runs)
    recover(user.folders, silent)
    assert picture(user.project) == before
    assert [past.id for past in History(user.folders, user.project).runs()] == [first.id]
    remove_tree(user.project / "more")
    undo(user, first.id)
    assert picture(user.project) == start


def test_listings_and_metadata_from_a_settled_tree_are_not_trusted_past_a_change(user):
    shell(user, "mkdir -p a/in b/in same; echo a > a/in/one; echo b > b/in/two; echo old > same/f; sleep 0.1")
    before = picture(user.project)
    with run(user) as made:
        shell(user, "mv a c; mv b a; cp -p same/f ~/f; echo new > same/f; touch -r ~/f same/f")
    assert (made.report.added, made.report.modified) == (["a/in/two", "c/in/one"], ["same/f"])
    undo(user, made.id)
    assert picture(user.project) == before


def test_a_write_within_one_clock_tick_of_the_snapshot_is_seen(user, monkeypatch):
    """On a file system whose times do not move at all."""
    real = capture._metadata
    now = capture.time.time_ns() // 10**9 * 10**9 + 60 * 10**9

    def frozen(path, names):
        own, found = real(path, names)
        return own, [(name, mode, size, now, now, inode) for name, mode, size, _, _, inode in found]

    monkeypatch.setattr(capture, "_metadata", frozen)
    user.write("a", "one")
    with run(user) as made:
        user.write("a", "two")
    assert made.report.modified == ["a"]
