"""`apply` and the capture of the working tree, on real repositories."""

import pytest

from hive_sandbox.errors import HiveError
from hive_sandbox.settings.model import Settings
from hive_sandbox.tasks.apply import Conflict, apply
from hive_sandbox.tasks.capture import capture
from hive_sandbox.tasks.project import TaskProject
from hive_sandbox.workspace.hiding import remember_secrets
from tests.support.tasks import tasks  # noqa: F401

# ruff: noqa: F811


def text(**edits):
    return "".join(f"{edits.get(word, word)}\n" for word in "abcdefgh")


@pytest.fixture
def repo(user, tasks):
    class Repo:
        def commit(self, path, content):
            user.write(path, content)
            user.git("add", path)
            user.git("commit", "-qm", f"User's {path}")

        def apply(self, **options):
            return apply(TaskProject(user.project, user.env), "t", **options)

        def refuses(self, *files):
            before = tasks.checkout()
            with pytest.raises(Conflict) as conflict:
                self.apply()
            assert conflict.value.files == files
            assert tasks.checkout() == before

        def captured(self):
            found = capture(TaskProject(user.project, user.env), Settings(), user.root)
            return found.tree, found.notices

        def read(self, path):
            return (user.project / path).read_text()

        def status(self):
            return user.call(["git", "status", "--short"]).stdout.splitlines()

        def log(self):
            return user.git("log", "--format=%s", "--first-parent").split("\n")[:-2]

    Repo().commit("f", text())
    return Repo()


@pytest.mark.parametrize(
    ("has_moved", "squash", "log"),
    [
        (False, False, ["Change new, README.md", "Change f"]),
        (True, False, ["Merge branch 'hive/t'", "User's f"]),
        (False, True, ["Do t"]),
        (True, True, ["Do t", "User's f"]),
    ],
)
def test_a_clean_checkout_gets_an_ordinary_merge(repo, tasks, has_moved, squash, log):
    tasks.finished("t", {"f": text(a="task")}, {"new": "1", "README.md": None})
    if has_moved:
        repo.commit("f", text(h="user"))
    assert repo.apply(squash=squash).files == ("README.md", "f", "new")
    assert repo.read("f") == text(a="task", h="user" if has_moved else "h")
    assert (repo.log(), repo.status()) == (log, [])
    assert "already here" in repo.apply(squash=squash).notices[0]
    assert repo.log() == log


@pytest.mark.parametrize("squash", [False, True])
def test_uncommitted_work_stays_uncommitted_and_staged_work_staged(user, repo, tasks, squash):
    work = {"f": text(h="user"), "scratch": "1", "staged": "1"}
    tasks.finished("t", {"f": text(a="task", h="user")}, {"new": "1"}, uncommitted=work)
    for path, content in work.items():
        user.write(path, content)
    user.git("add", "staged")
    repo.apply(squash=squash)
    assert repo.read("f") == text(a="task", h="user")
    assert user.git("show", "HEAD:f") == text(a="task").strip()
    assert repo.status() == [" M f", "A  staged", "?? scratch"]
    assert repo.log() == (["Do t"] if squash else ["Change new", "Change f"])


def test_uncommitted_work_that_was_since_committed_or_dropped_does_not_come_back(repo, tasks):
    tasks.finished("t", {"kept": "2\n"}, uncommitted={"kept": "1\n", "dropped": "1"})
    repo.commit("kept", "1\n")
    assert repo.apply().files == ("kept",)
    assert (repo.read("kept"), repo.log(), repo.status()) == ("2\n", ["Change kept", "User's kept"], [])


def test_work_that_builds_on_uncommitted_work_reaches_only_the_files(user, repo, tasks):
    tasks.finished("t", {"draft": "user\ntask\n"}, uncommitted={"draft": "user\n"})
    user.write("draft", "user\n")
    assert "builds on your uncommitted changes to draft" in repo.apply().notices[0]
    assert (repo.read("draft"), repo.log(), repo.status()) == ("user\ntask\n", [], ["?? draft"])


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_conflict_changes_nothing_and_names_the_files(user, repo, tasks, is_committed):
    tasks.finished("t", {"f": text(a="task"), "fine": "1", "both": "task"})
    for path, content in {"f": text(a="user"), "both": "user"}.items():
        (repo.commit if is_committed else user.write)(path, content)
    repo.refuses("both", "f")


@pytest.mark.parametrize(("theirs", "ours"), [(".env", ".env"), ("a.x", "a.x"), ("a.x/b", "a.x"), ("d", "d/a.x")])
def test_ignored_and_secret_files_are_never_overwritten(user, repo, tasks, theirs, ours):
    repo.commit(".gitignore", "*.x\n")
    tasks.finished("t", {theirs: "task"})
    user.write(ours, "precious")
    repo.refuses(theirs)


def test_a_file_may_become_a_folder(repo, tasks):
    tasks.finished("t", {"f": None, "f/inner": "1"})
    repo.apply()
    assert (repo.read("f/inner"), repo.status()) == ("1", [])


@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize("is_taken_back", [False, True])
def test_a_second_round_is_applied_on_top_of_the_first(user, repo, tasks, squash, is_taken_back):
    base = tasks.finished("t", {"f": text(a="one"), "passing": "1", "lasting": "1"}).base
    repo.apply(squash=squash)
    if is_taken_back:
        user.git("reset", "--hard", base)
    tasks.finished("t", {"f": text(a="two"), "passing": None})
    repo.apply(squash=squash)
    assert user.git("rev-parse", "HEAD^{tree}") == user.git("rev-parse", "hive/t^{tree}")
    assert repo.status() == []


@pytest.mark.parametrize("obstacle", ["MERGE_HEAD", "index.lock", "HEAD.lock"])
def test_a_busy_repository_is_left_as_it_is(user, repo, tasks, obstacle):
    tasks.finished("t", {"new": "1"})
    user.write(f".git/{obstacle}", user.git("rev-parse", "HEAD"))
    with pytest.raises(HiveError):
        repo.apply()
    assert (repo.log(), repo.status()) == ([], [])


def test_programs_named_by_the_repository_do_not_run(user, repo, tasks):
    touch = f"touch {user.root}/marker"
    repo.commit(".gitattributes", "* filter=x merge=x\n")
    tasks.finished("t", {"f": text(a="task")})
    user.git("init", "-q", "sub")
    user.git("commit", "-q", "--allow-empty", "-m", "x", cwd=user.project / "sub")
    user.git("add", "sub")
    for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "merge.x.driver"):
        for folder in (".", "sub"):
            user.git("-C", folder, "config", key, touch)
    for hook in ("post-index-change", "reference-transaction", "post-merge"):
        user.write(f".git/hooks/{hook}", f"#!/bin/sh\n{touch}\n", 0o755)
    user.write(".venv/bin/git", f"#!/bin/sh\n{touch}\n", 0o755)
    user.env["PATH"] = f"{user.project}/.venv/bin:{user.env['PATH']}"
    user.write("f", text(h="user"))
    repo.apply()
    assert repo.read("f") == text(a="task", h="user")
    assert not (user.root / "marker").exists()


def test_a_file_that_a_filter_would_encrypt_is_not_captured_in_the_clear(user, repo):
    repo.commit(".gitattributes", "f filter=crypt\n")
    user.git("config", "filter.crypt.clean", "base64")
    user.git("config", "filter.crypt.required", "true")
    user.write("f", "plain text")
    tree, notices = repo.captured()
    assert tree == user.git("rev-parse", "HEAD^{tree}")
    assert "git filter: f" in notices[0]


def test_a_secret_that_a_sandbox_committed_as_empty_is_not_captured_as_an_edit(user, repo):
    repo.commit(".env", "")
    remember_secrets(user.folders.project_state(user.project), [str(user.write(".env", "KEY=real"))])
    for _ in ("unstaged", "staged"):
        assert repo.captured()[0] == user.git("rev-parse", "HEAD^{tree}")
        user.git("add", ".env")


def test_capture_follows_changes_of_kind(user, repo):
    repo.commit("d/inner", "1")
    user.call(["sh", "-c", "rm -r f d; mkdir f; touch f/a; ln -s f d; chmod +x README.md; touch i; git add -N i"])
    tree, _ = repo.captured()
    user.git("add", "-A")
    assert tree == user.git("write-tree")
