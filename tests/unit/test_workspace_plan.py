"""What a launch hides, leaves out and mounts."""

import os

import pytest

from hive_sandbox.errors import HiveError
from hive_sandbox.workspace.git_index import Tracked
from hive_sandbox.workspace.layout import Layout
from hive_sandbox.workspace.left_out import LeftOutRule
from tests.support.workspace import look, mounts, picture, run, shell


def hidden(user, **settings):
    found = mounts(look(user, **settings)).items()
    return sorted(
        target.removeprefix("/workspace/") for target, mount in found if mount.source.name.startswith("empty-")
    )


@pytest.mark.parametrize(
    ("script", "settings", "expected"),
    [
        ("touch .env a.key; git add a.key", {}, [".env"]),
        ("git init -q in; touch in/.env in/.npmrc; git -C in add .npmrc", {}, ["in/.env"]),
        ("mkdir c; touch c/real; ln -s c/real .env; ln -s /etc/hostname b.env", {}, ["c/real"]),
        ("mkdir -p .env/bin; touch .env/pyvenv.cfg", {}, []),
        ("echo dist > .gitignore; mkdir -p dist/app node_modules/x; touch dist/app/.env node_modules/x/t.key",
         {}, ["dist/app/.env"]),
        ("mkdir .aws; touch .aws/a .aws/b .aws/c; git add .aws/a", {"reveal": (".aws/b",)}, [".aws/c"]),
        ("mkdir -p data/.git a; touch data/x a/n.db", {"hide": ("data", "*.db")}, ["a/n.db", "data"]),
        ("mkdir -p node_modules/x; touch node_modules/x/t", {"hide": ("node_modules/x/t",)}, ["node_modules/x/t"]),
        ("", {"hide": ("README.md",)}, ["README.md"]),
        ("mkdir -p c/objects c/refs; touch c/HEAD c/.env; git branch credentials", {}, ["c/.env"]),
        ("mkdir -m 000 shut", {}, ["shut"]),
    ],
)  # fmt: skip
def test_what_is_hidden(user, script, settings, expected):
    user.make_repository()
    shell(user, script)
    assert hidden(user, **settings) == expected


def test_a_secret_that_the_user_commits_stops_being_hidden(user):
    user.make_repository()
    user.write(".env", "PORT=1")
    with run(user):
        shell(user, "git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),.env")
    assert hidden(user) == [".env"]
    user.git("add", ".env")
    assert hidden(user) == []


def test_a_name_that_podman_would_garble_stops_the_run(user):
    user.write(os.fsdecode(b"\xff/.env"))
    with pytest.raises(HiveError, match="cannot guard"):
        look(user)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("mkdir -p a/node_modules __pycache__ e; touch e/pyvenv.cfg", ["__pycache__", "a/node_modules", "e"]),
        ("mkdir build dist; echo /build/ > .gitignore", ["build"]),
        ("mkdir -p a/out b/out; echo out > a/.gitignore", ["a/out"]),
        ("mkdir build node_modules; touch build/a node_modules/b; git add .; echo build > .gitignore", []),
        ("echo build > .gitignore; git branch build/x", []),
    ],
)
def test_what_is_left_out(user, script, expected):
    user.make_repository()
    shell(user, script)
    root = str(user.project)
    assert sorted(Layout([root], LeftOutRule(root, Tracked())).left_out) == [f"{root}/{path}" for path in expected]


@pytest.mark.parametrize("init", ["", "--object-format=sha256"])
@pytest.mark.parametrize("update", ["--index-version 2", "--index-version 4", "--split-index", "--skip-worktree z"])
def test_the_index_is_read_as_git_reads_it(user, init, update):
    paths = ["a/" + "long" * 50, "a/b", "é/.env", "z"]
    for path in paths:
        user.write(path, path)
    shell(user, f"git init -q {init}; git add .; git update-index {update}")
    tracked = Tracked()
    assert [tracked.blob(f"{user.project}/{path}").hex() for path in paths] == [
        user.git("hash-object", p) for p in paths
    ]
    assert tracked.blob(f"{user.project}/.env") is None


@pytest.mark.parametrize(
    "forgery",
    [
        "echo gitdir: ~/project/.git > .git",
        "ln -s ~/project/.git .git",
        "echo gitdir: ~/project/.git/worktrees/real > .git",
        "echo gitdir: ~/.ssh > .git",
        "echo gitdir: worktrees/w > .git; mkdir -p worktrees/w; cd $_; echo ~/project/.git > commondir; touch HEAD",
        "git clone -q ~/project ~/.ssh/r; git -C ~/.ssh/r worktree add -q $PWD",
        "echo nonsense > .git",
    ],
)
def test_case_33_a_pointer_that_its_target_does_not_confirm_mounts_nothing(user, forgery):
    user.make_repository()
    other = user.home / "other"
    shell(user, f"git worktree add -q ../real; mkdir ~/.ssh {other}; cd {other}; {forgery}")
    before = picture(user.project), picture(user.home / ".ssh")
    with run(user, other) as made:
        sources = [mount.source for mount in made.guard.additions.mounts]
        assert all(source.is_relative_to(other) or source.is_relative_to(user.folders.runs) for source in sources)
        assert (picture(user.project), picture(user.home / ".ssh")) == before


def test_looking_has_no_effect_and_an_abandoned_launch_leaves_nothing(user):
    user.make_repository()
    before = picture(user.home)
    guard = look(user)
    assert picture(user.home) == before

    project = picture(user.project)
    (user.folders.runs / guard._run.id).mkdir(parents=True)
    guard.arm(print)
    guard.snapshot(print)
    guard.close()
    shell(user, f"rm -r {user.folders.runs}")
    assert picture(user.project) == project
    assert "no run is recorded" in user.hive("history").stderr
