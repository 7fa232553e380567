"""`hive history`, `hive diff` and `hive undo`."""

import json
import os
import resource
import sqlite3
import time
from contextlib import closing
from hashlib import sha256

import pytest

from hive_sandbox.errors import HiveError
from hive_sandbox.workspace import capture
from hive_sandbox.workspace.history import History
from tests.support.terminal import Terminal
from tests.support.workspace import look, mounts, picture, run, shell


@pytest.fixture
def repo(user):
    user.make_repository()
    return user


def ran(user, script, **settings):
    with run(user, **settings) as made:
        shell(user, script)
    return made


def history(user):
    return json.loads(user.hive("history", "--json").stdout)["runs"]


def text(user, path):
    return (user.project / path).read_text()


def test_history_has_the_facts_of_the_report(repo):
    repo.write("old")
    made = ran(repo, "rm old; echo x >> README.md; git commit -qam x; mkdir -p a/b empty; touch a/b/c")
    assert made.report.lines() == [
        "4 files changed (2 added, 1 modified, 1 deleted); 1 new commit; refs changed: main",
        f"`hive diff` shows it; `hive undo {made.id}` takes it back",
    ]
    (facts,) = history(repo)
    assert [facts[key] for key in ("added", "modified", "deleted", "commits")] == [
        ["a/b/c", "empty/"],
        ["README.md"],
        ["old"],
        1,
    ]
    assert made.id in repo.hive("history").stdout


def test_refreshing_the_index_is_no_change_but_staging_is(repo):
    repo.write("new")
    os.utime(repo.project / "README.md", (1, 1))
    assert ran(repo, "git status").report.lines() == []
    assert ran(repo, "git add new").report.lines()[0] == "git's state changed"
    shell(repo, "touch -d @5 README.md; git status")
    repo.hive("undo")
    assert repo.git("status", "-s") == "?? new"
    shell(repo, "touch -d @9 README.md; git status")
    assert "nothing of run" in repo.hive("undo").stderr


@pytest.mark.parametrize(
    "script",
    [
        "git reset -q --hard HEAD~",
        "git clean -qffdx",
        "git stash clear; git branch -qD side; git gc -q --prune=now",
        "rm -rf .git *",
    ],
)
def test_undo_after_destructive_git(repo, script):
    shell(
        repo,
        "echo *.db > .gitignore; git add .; git commit -qm two; git branch side; echo a >> README.md; git stash -q",
    )
    shell(repo, "echo b >> README.md; git add .; echo c >> README.md; echo d > dev.db; git init -q nested")
    before = picture(repo.project)
    assert ran(repo, script).report.has_changes
    repo.hive("undo")
    assert picture(repo.project) == before
    assert "nothing of run" in repo.hive("undo").stderr


def test_the_patch_applies_and_keeps_secrets_and_git_out(repo):
    repo.write("with space", "one\ntwo")
    made = ran(
        repo, """printf 'one\\n2' > 'with space'; rm README.md; echo n > $'tab\\tname'; ln -s x link; git add link"""
    )
    patch = repo.hive("diff").stdout
    assert ".git/" not in patch
    after = {path: value for path, value in picture(repo.project).items() if not path.startswith(".git")}
    repo.hive("undo", made.id[:4])
    repo.git("apply", stdin=patch)
    assert {path: value for path, value in picture(repo.project).items() if not path.startswith(".git")} == after

    ran(repo, "echo KEY=s3cret > .env; printf '\\0' > blob; echo more >> 'with space'")
    assert "s3cret" not in repo.hive("diff").stdout
    assert repo.hive("diff", "--stat").stdout.splitlines() == [
        ".env       | secret, not shown (new)",
        "blob       | binary (new)",
        "with space | +1 -1",
    ]
    assert "blob" not in repo.hive("diff", "with space").stdout

    ran(repo, "echo review-me > .envrc")
    assert "+review-me" in repo.hive("diff").stdout


def test_at_a_terminal_the_diff_is_paged_coloured_and_harmless(user):
    ran(user, r"printf 'a\033]0;title\007\n' > a")
    with Terminal(user, "diff", env={"PAGER": f"tee {user.root}/paged"}) as terminal:
        assert terminal.status() == 0
    assert "\x1b[32m+a\\x1b]0;title\\x07\x1b[m" in (user.root / "paged").read_text()


def test_a_later_edit_is_never_overwritten_unasked(repo):
    ran(repo, "echo agent > README.md; mkdir new; echo agent > new/a")
    repo.write("README.md", "mine")
    repo.write("new/mine")
    edited = picture(repo.project)
    assert "changed since the run: README.md\n" in repo.hive("undo", status=1).stderr
    assert repo.hive("undo", "--dry-run", "--force").stdout.split() == ["README.md", "new", "new/a"]
    assert picture(repo.project) == edited

    repo.hive("undo", "--keep-edits")
    assert (text(repo, "README.md"), os.listdir(repo.project / "new")) == ("mine", ["mine"])
    with Terminal(repo, "undo") as terminal:
        terminal.expect("README.md? [y/N]")
        terminal.send("y\r")
        assert terminal.status() == 0
    assert text(repo, "README.md") == "hello\n"
    repo.hive("undo", history(repo)[0]["id"])
    assert text(repo, "README.md") == "mine"


def test_a_later_commit_keeps_the_objects_that_it_needs(repo):
    ran(repo, "echo x > a; git add a; git commit -qm agent")
    repo.git("branch", "keep")
    repo.hive("undo")
    assert (repo.git("log", "--format=%s", "main"), repo.git("show", "keep:a")) == ("Start", "x")
    repo.git("fsck")


@pytest.mark.parametrize("inside", ["true", "git gc -q"])
def test_work_in_another_worktree_is_not_undone(repo, inside):
    shell(repo, "git worktree add -q ../other")
    with run(repo) as made:
        shell(repo, "echo x > a; git add a; git commit -qm theirs", cwd=repo.home / "other")
        shell(repo, f"git commit -q --allow-empty -m agent; {inside}")
    assert (made.report.commits, made.report.refs) == (1, ["main"])
    repo.hive("undo", status=None)
    assert repo.git("show", "other:a") == "x"
    assert repo.git("-C", "../other", "status", "-s") == ""
    repo.git("fsck")


def test_a_deleted_repository_is_in_the_report(repo):
    shell(repo, "git clone -q --bare . backup.git")
    assert ran(repo, "rm -rf backup.git").report.deleted == ["backup.git/"]


def test_undo_of_some_paths(user):
    shell(user, "mkdir -p a/b; echo 1 > a/b/one; echo 2 > a/two")
    made = ran(user, "rm -r a")
    user.hive("undo", made.id, "a/b/one")
    assert set(picture(user.project)) == {".", "a", "a/b", "a/b/one"}
    assert "did not change other" in user.hive("undo", "other", status=1).stderr
    assert "outside the workspace" in user.hive("undo", "../x", status=2).stderr
    assert "no run here has an id" in user.hive("undo", "abcdef99", status=1).stderr


def test_undo_writes_through_no_link_left_after_the_run(user):
    user.write("a/file", "old")
    outside = user.write("~/outside/file", "private")
    ran(user, "echo new > a/file")
    shell(user, "rm -r a; ln -s ~/outside a")
    user.hive("undo", "--force")
    assert (outside.read_text(), text(user, "a/file")) == ("private", "old")


def test_undo_names_what_was_left_out_and_moves_back_what_was_renamed(user):
    shell(
        user, "mkdir -p node_modules/a web/node_modules; touch web/node_modules/b; truncate -s 101M gone.bin moved.bin"
    )
    made = ran(user, "rm -r node_modules/a gone.bin; mv moved.bin other.bin; mv web app; mkdir -p n/node_modules/x")
    assert {"gone.bin", "node_modules/"} <= set(made.report.not_covered)
    assert "snapshots leave them out: gone.bin, node_modules\n" in user.hive("undo").stderr
    assert sorted(os.listdir(user.project)) == ["moved.bin", "node_modules", "web"]
    assert (user.project / "web/node_modules/b").exists()


def test_a_run_cannot_hide_its_changes_by_making_a_folder_look_left_out(user):
    user.write("src/a", "old")
    assert ran(user, "touch src/CACHEDIR.TAG; echo new > src/a").report.modified == ["src/a"]


def test_edits_between_a_crash_and_its_late_recovery_are_asked_about(user):
    user.write("a", "old")
    with pytest.raises(KeyboardInterrupt), run(user) as made:
        raise KeyboardInterrupt
    os.utime(user.folders.unfinished / made.id, (time.time() - 60,) * 2)
    user.write("a", "mine, after the power came back")
    done = user.hive("undo", status=1)
    assert "was interrupted" in done.stderr and "changed since the run: a" in done.stderr


def test_the_store_is_bounded_in_size(user):
    for _ in range(12):
        last = ran(user, "cp data previous || true; head -c 400000 /dev/urandom > data", history_size=3_000_000)
    assert (History(user.folders, user.project).folder / "store.sqlite").stat().st_size < 3_000_000
    kept = history(user)
    assert 2 < len(kept) < 12 and kept[0]["id"] == last.id
    for past in kept:
        user.hive("undo", past["id"])


def test_a_project_larger_than_the_store_loses_its_largest_files_and_says_so(user):
    shell(user, "head -c 3000000 /dev/urandom > big; echo small > small")
    assert "to fit history.maxSize" in ran(user, "rm *", history_size=1_000_000).said[0]
    assert "leave them out: big" in user.hive("undo").stderr
    assert text(user, "small") == "small\n"


def test_the_store_is_bounded_in_age(user):
    idle = user.write("~/idle/a").parent
    with run(user, idle):
        pass
    old = ran(user, "echo long-gone > a")
    ran(user, "rm a")
    own, other = History(user.folders, user.project), History(user.folders, idle)
    for path in (*own.records(), other.folder / "runs"):
        os.utime(path, (time.time() - 31 * 86400,) * 2)
    new = ran(user, "touch b")
    assert [past["id"] for past in history(user)] == [new.id] != [old.id]
    assert b"long-gone" not in (own.folder / "store.sqlite").read_bytes()
    assert not other.folder.exists()


def test_a_disk_that_fills_stops_the_run_and_spoils_no_snapshot(user):
    first = ran(user, "touch a")
    user.write("big", os.urandom(5_000_000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        with pytest.raises(HiveError, match="--no-snapshot"):
            ran(user, "touch b")
        assert ran(user, "touch c", snapshot=False).report.added == ["c"]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    user.hive("undo", first.id)
    assert sorted(os.listdir(user.project)) == ["big", "c"]


def test_a_long_snapshot_shows_progress(user, monkeypatch):
    monkeypatch.setattr(capture, "FIRST_PROGRESS_SECONDS", 0)
    shell(user, "touch a b")
    assert ran(user, "true").said[0] == "taking a snapshot: 1 of 2 files"


def test_a_very_deep_tree_is_no_way_past_the_check(user):
    deep = "d/" * 100
    made = ran(
        user, f"git init -q a; git -C a config core.pager x; for i in $(seq 30); do mkdir -p {deep}; cd $_; done"
    )
    assert made.report.quarantined
    user.hive("undo")
    shell(user, "rm -rf d")


def test_version_1_of_every_format_still_opens(user):
    """The sample is a run that changed `a` from "old" to "new", and a crashed run that left a placeholder."""
    root, state = str(user.project), History(user.folders, user.project)
    state.folder.mkdir(parents=True)
    with closing(sqlite3.connect(state.folder / "store.sqlite")) as db, db:
        db.executescript(
            "CREATE TABLE chunks (digest TEXT PRIMARY KEY, data BLOB NOT NULL);"
            "CREATE TABLE notes (name TEXT PRIMARY KEY, value); PRAGMA user_version = 1"
        )

        def put(content):
            digest = sha256(content.encode()).hexdigest()[:40]
            db.execute("INSERT INTO chunks VALUES (?, ?)", (digest, content.encode()))
            return digest

        listings = [put(f'{{"a":[33188,3,1,1,1,"{put(content)}",true]}}') for content in ("old", "new")]
        before, after = (put(f'[{{"{root}":[16877,1,"","{listing}"]}},[],104857600]') for listing in listings)
    user.write(
        state.record("0123456789ab"),
        f"""{{"version": 1, "id": "0123456789ab", "roots": ["{root}"], "agent": "claude", "command": "", "started": 1,
        "ended": 2, "status": 0, "undoes": "", "before": "{before}", "after": "{after}", "hidden": [], "foreign": [],
        "doubtful": [], "report": {{"run_id": "0123456789ab", "can_undo": true, "modified": ["a"]}}}}""",
    )
    user.write(
        state.quarantine("0123456789ab") / "items.json",
        f'{{"version": 1, "items": [["{root}/link", "a link", 41471, "a", "", ""]]}}',
    )
    user.write(state.state / "hidden.json", f'{{"version": 1, "paths": ["{root}/a"]}}')
    user.write(
        state.folder / "depths.json", f'{{"version": 1, "folders": {{"{root}/node_modules": [1, 1, [], false]}}}}'
    )
    user.write(
        user.folders.unfinished / "ba9876543210",
        f'{{"version": 1, "id": "ba9876543210", "roots": ["{root}"], "placeholders": {{"{root}/commondir": "./\\n"}}}}',
    )
    user.write("commondir", "./\n")
    user.write("a", "new", 0o644)
    (user.project / "node_modules").mkdir()

    user.hive("undo")
    user.hive("undo", "--quarantined")
    assert (text(user, "link"), sorted(os.listdir(user.project))) == ("old", ["a", "link", "node_modules"])
    assert "/workspace/a" in mounts(look(user))
