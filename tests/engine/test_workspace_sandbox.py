"""The workspace's promises, from inside real containers."""

import json
import os
import signal

import pytest

from tests.support.user import eventually
from tests.support.workspace import picture, shell, use_git


@pytest.fixture
def repo(user):
    user.make_repository()
    return user


def history(user, **options):
    return json.loads(user.hive("history", "--json", **options).stdout)["runs"]


def start_and_wait(user, command, **options):
    """Start a sandbox that runs `command`, then waits for a line on stdin and runs that."""
    process = user.start("run", "claude", "--cmd", f'{command}; echo ready; read -r next; eval "$next"', **options)
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    return process


def test_undo_after_everything_is_deleted(repo, both_engines):
    shell(
        repo,
        """echo local.db > .gitignore; echo data > local.db; echo TOKEN=1 > .env; git branch side
        echo stashed >> README.md; git stash -q; echo staged > staged; git add staged; echo more >> staged
        ln -s README.md link; mkdir empty; chmod 600 README.md; git init -q nested
        git -C nested commit -q --allow-empty -m x""",
    )
    before = picture(repo.project)
    done = repo.sh("rm -rf .git * .gitignore 2>/dev/null; ls")
    assert "README.md" not in done.stdout
    assert "deleted" in done.stderr and "hive undo" in done.stderr
    repo.hive("undo")
    assert picture(repo.project) == before
    assert "stash@{0}" in repo.git("stash", "list")


def test_a_run_that_changes_nothing_is_silent_and_leaves_no_trace(repo):
    before = picture(repo.project)
    done = repo.sh("git log >/dev/null")
    assert picture(repo.project) == before
    assert "undo" not in done.stderr and "changed" not in done.stderr


def test_secrets_read_as_empty_and_cannot_be_overwritten(repo, both_engines):
    secrets = [".env", "api/deep/.env.local", "keys/id_ed25519", "a,b: c/prod.env", "notes/private.txt", ".aws/config"]
    for path in (*secrets, ".env.example", "shown/.env"):
        repo.write(path, "s3cret\n")
    repo.write("~/.hive/config.yaml", "workspace:\n  hide: [private.txt]\n")
    done = repo.sh(
        "grep -rl s3cret . | sort; for f in .env keys/*; do echo x > $f; rm -f $f; mv $f y; ln $f z; done; true",
        "--reveal",
        "shown/.env",
    )
    assert done.stdout.split() == ["./.env.example", "./shown/.env"]
    assert "hidden from the agent: .aws, .env, " in done.stderr
    assert [(repo.project / path).read_text() for path in secrets] == ["s3cret\n"] * len(secrets)


def test_the_report_tells_of_a_secret_that_the_host_replaced(user):
    user.write(".env", "old")
    process = start_and_wait(user, "touch made")
    user.write("draft", "new").replace(user.project / ".env")
    assert "no longer hidden from it: .env" in process.communicate("true\n")[1]
    user.hive("undo")
    assert os.listdir(user.project) == [".env"] and (user.project / ".env").read_text() == "new"


def test_one_run_cannot_reveal_a_secret_to_the_next(repo):
    repo.write(".env", "s3cret")
    repo.write("config/.env", "s3cret")
    repo.sh("git add -f .env && git commit -qm env && mv config node_modules")
    assert repo.sh("cat .env node_modules/.env").stdout == ""
    assert "s3cret" not in repo.hive("diff").stdout
    repo.hive("undo")
    assert (repo.project / "config/.env").read_text() == (repo.project / ".env").read_text() == "s3cret"


def test_case_31_hooks_and_config_cannot_be_written(repo, both_engines):
    shell(
        repo,
        """git init -q ../library; git -C ../library commit -q --allow-empty -m x; git init -q nested
        git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm lib
        git config include.path ../.gitconfig.local; git -C nested config core.hooksPath tools/hooks""",
    )
    targets = [
        *(f"{git}/{name}" for git in (".git", ".git/modules/lib", "nested/.git") for name in ("config", "commondir")),
        *(f"{place}/pre-commit" for place in (".git/hooks", ".git/modules/lib/hooks", "nested/tools/hooks")),
        "lib/.git",
        ".gitconfig.local",
    ]
    before = picture(repo.project)
    script = f"""for f in {" ".join(targets)}; do
        mkdir -p $(dirname $f); echo x >> $f && echo $f; rm $f && echo $f; done
        mv .git moved && echo .git; mv .git/hooks .git/old && echo hooks; true"""
    assert repo.sh(script).stdout == ""
    assert picture(repo.project) == before


def test_case_31_what_gets_past_the_mounts_is_moved_aside(repo):
    marker = repo.root / "marker"
    repo.git("init", "-q", "old")
    done = repo.sh(
        f"""mv old renamed; for r in new old node_modules/a/b; do
          git init -q $r; git -C $r commit -q --allow-empty -m x; git -C $r config core.fsmonitor 'touch {marker}'
          printf '#!/bin/sh\\ntouch {marker}\\n' > $r/.git/hooks/pre-commit; chmod +x $r/.git/hooks/pre-commit
        done; git -c core.fsmonitor= add new 2>/dev/null"""
    )
    assert "moved aside" in done.stderr
    use_git(repo, marker, ".", "new", "old", "node_modules/a/b")
    assert repo.git("-C", "new", "log", "--format=%s") == "Next\nx"
    assert not (repo.project / "renamed/.git/commondir").exists()

    repo.hive("undo", "--quarantined", "new")
    repo.git("-C", "new", "status")
    assert marker.exists()


def test_case_31_a_mount_that_the_host_made_vanish(repo):
    marker = repo.root / "marker"
    process = start_and_wait(repo, "true")
    repo.git("remote", "add", "mine", "https://example.invalid/mine.git")
    repo.write(".git/hooks/post-merge", "#!/bin/sh\n", 0o755)
    _, errors = process.communicate(f"git config core.fsmonitor 'touch {marker}'; touch made\n")
    assert ".git/config (core.fsmonitor)" in errors
    use_git(repo, marker, ".")
    repo.hive("undo")
    assert repo.git("remote") == "mine"
    assert (repo.project / ".git/hooks/post-merge").exists()


def test_ordinary_git_work_succeeds(repo):
    shell(repo, "git init -q --bare remote.git; echo remote.git > .git/info/exclude")
    shell(repo, "git remote add origin ./remote.git; git push -q origin main main:theirs; echo s3cret > .env")
    done = repo.sh(
        """set -e; git switch -qc topic; echo 1 > a; git add -A; git commit -qm a; echo 2 >> a
        git stash -qu; git switch -q main; echo b > b; git add b; git commit -qm b
        git switch -q topic; git rebase -q main
        git stash pop -q; git commit -qam more; git fetch -q; git push -q; git push -qu origin topic
        git switch -q theirs; git switch -q topic; git branch -qD theirs; git pull -q origin topic
        git tag v1; git gc -q; git worktree add -q extra; git clone -q . copy; git -C copy config user.name Other"""
    )
    assert "moved aside" not in done.stderr
    assert repo.git("ls-files").split() == ["README.md", "a", "b"]
    assert repo.git("-C", "remote.git", "log", "--format=%s", "topic").split() == ["more", "a", "b", "Start"]
    assert repo.git("-C", "copy", "config", "user.name") == "Other"
    assert "new commits" in done.stderr
    repo.git("worktree", "repair", "extra")
    assert repo.git("-C", "extra", "branch", "--show-current") == "extra"


def test_a_reftable_repository_works(user):
    user.sh("git init -q --ref-format=reftable")
    done = user.sh("git commit -q --allow-empty -m inside && git log --format=%s && echo /tmp > .git/commondir")
    assert done.stdout == "inside\n"
    assert "moved aside" in done.stderr and not (user.project / ".git/commondir").exists()


def test_case_32_the_report_names_what_a_host_tool_would_run(repo):
    planted = [
        ".claude/settings.json",
        ".envrc",
        ".github/workflows/ci.yml",
        ".hive.yaml",
        ".mcp.json",
        ".vscode/tasks.json",
    ]
    done = repo.sh(
        f"for f in {' '.join(planted)} plain.txt; do mkdir -p $(dirname $f); echo {{}} > $f; done", "--quiet"
    )
    assert f"runs them by itself: {', '.join(planted)}\n" in done.stderr
    assert history(repo)[0]["runs_on_host"] == planted


def test_case_34_a_killed_run_leaves_no_placeholder_and_can_be_undone(repo):
    marker = repo.root / "marker"
    shell(repo, "rm -r .git/hooks; git config core.hooksPath tools/hooks; git config include.path ../local.cfg")
    repo.write(".env", "s3cret")
    before = picture(repo.project)
    process = start_and_wait(repo, f"rm README.md; git init -q new; git -C new config core.fsmonitor 'touch {marker}'")
    assert (repo.project / ".git/commondir").exists()
    os.kill(process.pid, signal.SIGKILL)
    eventually(
        lambda: not any((repo.project / p).exists() for p in (".git/commondir", ".git/hooks", "tools", "local.cfg"))
    )
    assert repo.git("-C", "new", "config", "core.fsmonitor", status=1) == ""
    done = repo.hive("undo")
    assert "was interrupted" in done.stderr and "moved aside" in done.stderr
    assert picture(repo.project) == before


def test_overlapping_runs_keep_their_guards_and_their_snapshots(repo):
    before = picture(repo.project)
    first = start_and_wait(repo, "echo 1 > one")
    second = start_and_wait(repo, "echo 2 > two")
    assert "still using this folder" in (first.communicate("true\n") and repo.hive("undo", status=1)).stderr
    assert second.communicate("echo x > .git/commondir || echo held; echo 3 > three\n")[0] == "held\n"
    later, earlier = history(repo)
    assert (earlier["added"], later["added"]) == (["one", "two"], ["three", "two"])
    assert f"overlapped with {earlier['id']}" in repo.hive("undo").stderr
    repo.hive("undo", earlier["id"])
    assert picture(repo.project) == before


def test_read_only(repo):
    repo.write(".env", "s3cret")
    before = picture(repo.project)
    done = repo.sh(
        "cat .env; git log --format=%s; touch x || touch .git/x || rm README.md || echo refused", "--read-only"
    )
    assert done.stdout == "Start\nrefused\n"
    assert picture(repo.project) == before
    assert history(repo) == []


def test_a_snapshot_that_fails_stops_the_run_and_names_the_flag(repo):
    repo.write("data", os.urandom(3_000_000))
    repo.write(repo.folders.project_state(repo.project) / "history/store.sqlite", "not a database" * 100)
    before = picture(repo.project)
    assert "--no-snapshot" in repo.sh("touch ran", status=125).stderr
    assert picture(repo.project) == before
    assert history(repo) == []

    done = repo.sh("touch ran .envrc; git commit -q --allow-empty -m x", "--no-snapshot")
    assert "2 added" in done.stderr and "1 new commit" in done.stderr and "hive undo" not in done.stderr
    assert "no snapshot" in repo.hive("undo", status=1).stderr


def test_case_27_a_linked_worktree(repo, both_engines):
    linked = repo.home / "linked"
    shell(repo, "git init -q ../library; git -C ../library commit -q --allow-empty -m x")
    shell(repo, "git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm lib")
    shell(
        repo, f"git worktree add -q {linked}; git -C {linked} -c protocol.file.allow=always submodule -q update --init"
    )
    repo.write("only-in-main", "private")
    before = picture(repo.home / "project"), picture(linked)
    done = repo.sh(
        """set -e; git status -s; git submodule -q update; echo x > a; git add a; git commit -qm inside; git gc -q
        git -C lib commit -q --allow-empty -m y; find / -name only-in-main 2>/dev/null || true
        echo x > "$(git rev-parse --git-common-dir)/hooks/pre-commit" || echo x >> .git || echo held""",
        cwd=linked,
    )
    assert done.stdout == "held\n" and "2 new commits" in done.stderr
    assert repo.git("log", "-1", "--format=%s", "linked") == "inside"
    repo.hive("undo", cwd=linked)
    assert picture(linked) == before[1]
    assert repo.git("log", "-1", "--format=%s", "linked") == repo.git("log", "-1", "--format=%s", "main") == "lib"
    repo.git("fsck")


def test_case_27_a_submodule(repo):
    shell(repo, "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib")
    before = picture(repo.project)
    script = "set -e; git rev-parse --show-toplevel; echo x > a; git add a; git commit -qm inside; git status -s"
    assert repo.sh(script, cwd=repo.project / "lib").stdout == "/workspace\n"
    assert repo.git("-C", "lib", "log", "-1", "--format=%s") == "inside"
    repo.hive("undo", cwd=repo.project / "lib")
    assert picture(repo.project) == before


def test_case_28_a_subfolder_of_a_repository(repo):
    done = repo.sh("git log", cwd=repo.write("web/index.html").parent, status=128)
    assert f"git history is outside this folder, in {repo.project}: run hive from there" in done.stderr


def test_case_29_other_worktrees_survive_gc_and_prune(repo):
    shell(repo, "git worktree add -q --detach ../other; git worktree add -q trees/inner")
    shell(repo, "git commit -q --allow-empty -m detached; echo staged > s; git add s", cwd=repo.home / "other")
    repo.sh("set -e; git worktree prune; git gc -q --prune=now; git -C trees/inner commit -q --allow-empty -m inner")
    assert len(repo.git("worktree", "list").splitlines()) == 3
    assert repo.git("-C", "../other", "show", ":s") == "staged"
    assert repo.git("-C", "../other", "log", "-1", "--format=%s") == "detached"
    assert repo.git("log", "-1", "--format=%s", "inner") == "inner"
    repo.git("fsck")


def test_case_33_a_pointer_to_a_private_repository(user):
    user.make_repository()
    other = user.write("~/other/.git", f"gitdir: {user.project}/.git\n").parent
    before = picture(user.project)
    done = user.sh("git log; ls /hive/git", cwd=other, status=2)
    assert "git will not work inside" in done.stderr and done.stdout == ""
    assert picture(user.project) == before


def test_case_35_installing_inside_leaves_the_hosts_copies_alone(repo):
    shell(repo, "python3 -m venv --without-pip .venv")
    repo.write("web/node_modules/@esbuild/darwin-arm64/bin/esbuild", "for a Mac")
    repo.write("api/node_modules/left-pad/index.js", "portable")
    before = picture(repo.project)
    repo.sh("set -e; python3 -m venv --without-pip --clear .venv; cd web/node_modules; rm -rf *; echo linux > x")
    assert picture(repo.project) == before
    done = repo.sh(".venv/bin/python -c 'import sys; print(sys.prefix)'; cat web/node_modules/x api/node_modules/*/*")
    assert done.stdout == "/workspace/.venv\nlinux\nportable"
