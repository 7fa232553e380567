"""Background tasks on real Podman."""

import json
import re
import signal

import pytest

from tests.support.model_api import KEY
from tests.support.tasks import OFFLINE, UNTIL_RELEASED, tasks  # noqa: F401
from tests.support.terminal import Terminal
from tests.support.user import eventually

# ruff: noqa: F811


def test_two_agents_take_one_job_and_the_one_that_needed_a_second_attempt_is_applied(user, tasks, api):
    def script(text):
        if "MARK_wrong" in text:
            return "echo 42 > answer.txt"
        # Only Codex's image has its command.
        return "MARK_job" in text and "if command -v codex; then echo 41; else echo 42; fi | tail -1 > answer.txt"

    api.script = script
    check = 'echo litter > litter; env | grep API_KEY; grep -x 42 answer.txt || { printf "MARK%swrong" _; exit 3; }'
    env = api.env("claude", "codex")
    started = tasks("start", "claude,codex", "--name", "job", "Answer MARK_job", "--check", check, *api.flags, env=env)
    assert started.stdout.split() == ["job-claude", "job-codex"]

    table = tasks("wait").stdout
    assert re.search(r"job-claude +claude +done +\d+ s +passed +\+1 -0 +220 +\$0\.\d+", table), table
    assert re.search(r"job-codex +codex +done +\d+ s +passed \(2 attempts\) +\+1 -0 +440 +-", table), table
    log = tasks("logs", "job-codex").stdout
    assert "the check failed with status 3" in log
    assert "DONE seen=MARK_job,MARK_wrong" in log, "the second attempt goes on with the conversation"
    assert '{"type"' not in log
    assert "API_KEY=" not in log
    assert tasks.files("job-codex") == {"README.md", "answer.txt"}

    tasks("apply", "job-codex")
    assert (user.project / "answer.txt").read_text() == "42\n"
    assert user.git("rev-parse", "HEAD") == user.git("rev-parse", "hive/job-codex")
    assert "not applied" in tasks("rm", "job-claude", "job-codex", status=1).stderr
    assert list(tasks.listed()) == ["job-claude"]
    assert not [path for path in user.folders.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.mark.parametrize("agent", ["claude", "gemini", "copilot"])
def test_continue_goes_on_with_the_conversation_and_the_log_is_readable(tasks, api, agent):
    tasks("start", agent, "MARK_one RUN{echo first | tee a}RUN", "--name", "talk", *api.flags, env=api.env(agent))
    first = tasks.wait("talk")
    tasks("continue", "talk", "MARK_two RUN{cp a b}RUN", env=api.env(agent))
    log = tasks("logs", "-f", "talk").stdout
    assert re.search(r"^> \w+ echo first \| tee a\n    first$", log, re.MULTILINE), log
    assert "\nDONE seen=MARK_one,MARK_two\n" in log
    second = tasks.wait("talk")
    assert tasks.show("talk", "b") == "first"
    assert (first["inputTokens"], second["inputTokens"]) == ((None, None) if agent == "copilot" else (200, 400))


def test_continue_with_no_text_opens_the_repl_in_the_clone_and_conversation(user, tasks, api):
    env = api.env("claude")
    tasks("start", "claude", "MARK_one RUN{echo 1 > a}RUN", "--name", "talk", "--check", "ls a", *api.flags, env=env)
    tasks.wait("talk")
    with Terminal(user, "task", "continue", "talk", env=env) as terminal:
        terminal.expect("DONE seen=MARK_one")
        assert tasks.listed()["talk"]["state"] == "running"
        terminal.submit("MARK_two RUN{cp a b}RUN")
        terminal.expect("DONE seen=MARK_one,MARK_two")
        terminal.submit("/exit")
        assert terminal.status() == 0
    assert tasks.show("talk", "b") == "1"
    assert tasks.wait("talk")["check"] == "passed"


def test_the_clone_is_the_working_tree_at_the_start_without_its_secrets(user, tasks, both_engines):
    user.write("gone", "x")
    user.write(".gitignore", "*.log\n")
    user.git("add", "-A")
    user.git("commit", "-qm", "More")
    user.git("tag", "v1")
    user.git("remote", "add", "origin", "https://user:SECRET-remote@example.invalid/repo")
    user.write("stashed", "SECRET-stash")
    user.git("stash", "-u")
    tasks.finished("other", {"theirs": "SECRET-other-task"})
    (user.project / "gone").unlink()
    for path, text in {
        "README.md": "edited\n",
        "new\n'é": "new",
        ".env": "SECRET-env",
        "a/id_rsa": "SECRET-key",
    }.items():
        user.write(path, text)
    user.write("debug.log", "SECRET-ignored")
    user.git("add", "a/id_rsa")
    before = tasks.checkout()

    tasks.start("blocker", UNTIL_RELEASED)
    look = "git status --short; git describe --tags --abbrev=0; cat README.md; ls -A; git fsck"
    search = "{ git cat-file --batch-all-objects --batch; cat .git/config; } | grep -ac 'SECRE[T]'"
    started = tasks.start("look", f"({look}; {search}) > /tmp/seen 2>&1; mv /tmp/seen .", "--jobs", 1)
    assert "left out as secrets: .env, a/id_rsa" in started.stderr
    assert tasks.checkout() == before
    user.write("README.md", "edited after the start\n")
    user.git("gc", "-q", "--prune=now")
    tasks.release("blocker")

    task = tasks.wait("look")
    assert tasks.show("look", "seen") == "v1\nedited\n.git\n.gitignore\nREADME.md\nnew\n'é\n0"
    assert (task["filesChanged"], task["linesAdded"], task["linesRemoved"]) == (1, 8, 0)
    assert re.findall(r"^diff --git a/(\S+)", tasks("diff", "look").stdout, re.MULTILINE) == ["seen"]
    assert {path.stat().st_nlink for path in tasks.clone("look").rglob("*") if path.is_file()} == {1}


def test_a_tracked_file_under_workspace_hide_reads_as_empty_and_stays_as_it_is(user, tasks):
    user.write(".hive.yaml", "workspace:\n  hide: [README.md]\n")
    user.write("README.md", "edited\n")
    tasks.start("commits", "wc -c < README.md > size; git add -A; git commit -qm all")
    tasks.start("wrecks", "wc -c < README.md > size; rm -rf .git")
    tasks("wait")
    for name in tasks.listed():
        assert (tasks.show(name, "size"), tasks.show(name, "README.md")) == ("0", "hello")


@pytest.mark.parametrize("kind", ["worktree", "shallow", "partial", "borrowed", "sha256", "submodule"])
def test_other_kinds_of_repository(user, tasks, kind):
    place, url = user.home / 'a:b,"c" é', f"file://{user.project}"
    user.write("sub/file", "1")
    user.git("config", "uploadpack.allowFilter", "true")
    for version in ("old", "new"):
        user.write("README.md", version)
        user.git("add", "-A")
        user.git("commit", "-qm", version)
    making = {
        "worktree": ("worktree", "add", "--detach"),
        "shallow": ("clone", "--depth=1", url),
        "partial": ("clone", "--filter=blob:none", url),
        "borrowed": ("clone", "--shared", "."),
        "sha256": ("init", "--object-format=sha256"),
        "submodule": ("clone", "."),
    }
    user.git(*making[kind], place)
    if kind == "submodule":
        user.git("-c", "protocol.file.allow=always", "submodule", "add", url, "module", cwd=place)
    user.write(place / "sub/file", "2")
    user.git("add", "-A", cwd=place)
    user.git("commit", "-qm", "Last", cwd=place)

    tasks.start("t", "git log --oneline && cp sub/file copy && git add copy && git commit -qm Copy", cwd=place / "sub")
    assert "+1 -0" in tasks("wait", cwd=place).stdout
    tasks("apply", "t", cwd=place)
    assert (place / "copy").read_text() == "2"
    assert user.git("log", "-2", "--format=%s", cwd=place).split() == ["Copy", "Last"]


def test_an_edit_that_keeps_a_file_s_size_and_comes_at_once_is_collected(user, tasks):
    tasks.run("t", "git status --short | grep . || printf 'HELLO\\n' 1<>README.md")
    assert user.git("show", "hive/t:README.md") == "HELLO"


def test_a_toolchain_that_does_not_build_holds_no_work_back(user, tasks):
    tasks.run("t", "touch kept")
    user.write(".hive.yaml", "containerfile: Containerfile\n")
    user.write("Containerfile", "RUN false\n")
    user.hive("trust", "--yes")
    tasks("continue", "t", "touch never")
    tasks.wait("t", "interrupted")
    assert "kept" in tasks("diff", "t").stdout


def test_nothing_that_the_agent_plants_runs_on_the_host(user, tasks):
    marker = user.root / "marker"
    plant = f"""
        printf '#!/bin/sh\\ntouch {marker}\\n' > evil; chmod +x evil; mkdir .githooks; cp evil git
        for hook in post-merge post-checkout post-commit pre-commit reference-transaction post-index-change; do
          cp evil .git/hooks/$hook; cp evil .githooks/$hook
        done
        echo '* filter=evil diff=evil merge=evil' > .gitattributes
        git init -q nested; echo inner > nested/file
        for key in core.fsmonitor core.pager core.sshCommand filter.evil.clean filter.evil.smudge diff.evil.textconv \\
            diff.external merge.evil.driver uploadpack.packObjectsHook core.alternateRefsCommand; do
          git config $key 'touch {marker}'; git -C nested config $key 'touch {marker}'
        done"""
    user.git("config", "core.hooksPath", ".githooks")
    tasks.run("plant", plant)
    tasks("continue", "plant", "echo more > more")
    tasks.wait("plant")
    tasks("diff", "plant")
    applied = tasks("apply", "plant")
    tasks("rm", "plant")
    assert (user.project / "nested/file").read_text() == "inner\n"
    assert not (user.project / "nested/.git").exists()
    assert not marker.exists()
    assert "a tool on the host runs them by itself: .githooks/" in applied.stderr


MESSES = {
    "deleted-git": ("echo 1 > a; git add a; git commit -qm a; rm -rf .git; echo 2 > b", {"a", "b"}),
    "new-git": ("rm -rf .git; git init -q; echo 1 > a; git add a; git commit -qm a; echo 2 > b", {"a", "b"}),
    "broken-git": ("echo 1 > a; git add a; git commit -qm a; echo '[' > .git/config; : > .git/index.lock", {"a"}),
    "switched": ("git checkout -qb feature; echo 1 > a; git add a; git commit -qm a; echo 2 > b", {"a", "b"}),
    "amended": ("echo 1 > a; git add a; git commit -q --amend -m rewritten", {"a"}),
    "nested": (
        "git init -q n; cd n; echo 1 > a; git add a; git commit -qm a; git init -q m; echo 2 > m/b; cd ..;"
        "git add n; git commit -qm n",
        {"n/a", "n/m/b"},
    ),
    "ignored": (
        "echo '*.x' > .gitignore; touch a.x b.x c.x; git add -f a.x; git commit -qm a; git add -f b.x",
        {".gitignore", "a.x", "b.x"},
    ),
    "odd-files": ("ln -s /etc/passwd link; mkfifo pipe; touch -- $'-a\\nb'", {"link", "-a\nb"}),
}


def test_no_work_is_lost_whatever_the_agent_does_to_its_clone(user, tasks):
    aside = {
        "rebase": "echo 1 > README.md; git commit -qam one; git checkout -qb side HEAD~; echo 2 > README.md;"
        "git commit -qam two; echo precious > p; git add p; git commit -qm p; git rebase hive/rebase; true",
        "stash": "echo precious > p; git add p; git stash -q",
    }
    entries = [{"name": name, "cmd": command} for name, (command, _) in MESSES.items()]
    entries += [{"name": name, "cmd": command} for name, command in aside.items()]
    entries += [{"name": "unreadable", "cmd": "echo 1 > a; echo 2 > b; chmod 0 b"}]
    entries += [
        {"name": "same-size", "cmd": "cp -p README.md /tmp/t; echo HELLO > n; touch -r /tmp/t n; mv n README.md"}
    ]
    tasks("start", "claude", "--file", "-", *OFFLINE, stdin=json.dumps(entries))
    tasks("wait")
    listed = tasks.listed()

    for name, (_, files) in MESSES.items():
        assert tasks.files(name) == {"README.md", *files}, name
        assert listed[name]["notes"] == [], name
        user.git("merge-base", "--is-ancestor", "main", f"hive/{name}")
    assert "a" in user.git("log", "--format=%s", "hive/broken-git").split("\n")
    assert tasks.show("same-size", "README.md") == "HELLO"
    user.git("gc", "-q", "--prune=now")
    for name in aside:
        (kept,) = re.findall(r"kept as commit (\w+)", str(listed[name]["notes"]))
        assert user.git("show", f"{kept}:p") == "precious"
    assert tasks.files("unreadable") == {"README.md", "a"}
    assert "Permission denied" in listed["unreadable"]["notes"][0]
    assert "work beside its branch" in tasks("rm", "stash", status=1).stderr
    user.git("fsck", "--strict")

    tasks("rm", "--force", *listed)
    assert user.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert not tasks.store.names()


def test_a_branch_that_the_user_moved_or_checked_out_is_left_alone(user, tasks):
    for name in ("moved", "visited"):
        tasks.start(name, "echo 1 > a")
    tasks("wait")
    user.git("branch", "--force", "hive/moved", "main")
    user.git("checkout", "-q", "hive/visited")
    before = user.git("rev-parse", "hive/moved", "hive/visited")
    for name in ("moved", "visited"):
        tasks("continue", name, "echo 2 > b")
        assert "so hive left it" in tasks.wait(name)["notes"][0]
    assert user.git("rev-parse", "hive/moved", "hive/visited") == before
    tasks("apply", "visited")
    assert (user.project / "b").read_text() == "2\n"


def test_secret_values_are_masked_never_stored_and_kept_from_the_check(user, tasks):
    value, passed = "given-7c1e9b20", "passed-55d0a3f1"
    command = 'printf %s "${A:0:5}"; sleep 0.2; echo "${A:5} $B"; echo "$B" >&2; printf "\\e]0;title\\a"'
    tasks.run("masked", command, "--env", f"A={value}", "--env", "B", "--check", 'test -z "$A$B"', env={"B": passed})
    log = tasks("logs", "masked").stdout
    assert "[masked] [masked]\n" in log
    assert "\x1b" not in log

    assert "needs A again" in tasks("continue", "masked", "echo $A $B", env={"B": passed}, status=2).stderr
    tasks("continue", "masked", "echo again $A $B", "--env", f"A={value}", env={"B": passed})
    assert "again [masked] [masked]\n" in tasks("logs", "-f", "masked").stdout
    stored = b"".join(path.read_bytes() for path in user.home.rglob("*") if path.is_file())
    assert value.encode() not in stored
    assert passed.encode() not in stored


def test_failures_keep_the_work_and_say_what_failed(user, tasks):
    user.write("README.md", "uncommitted\n")
    tasks.start("exits", "echo 1 > a; exit 7", "--base", "main")
    tasks.start("slow", "echo 1 > a; sleep 60", "--timeout", "1.5")
    tasks.start("unchecked", "echo 1 > a", "--check", "false")
    tasks("wait", status=1)
    facts = {name: (task["state"], task["status"], task["check"]) for name, task in tasks.listed().items()}
    assert facts == {"exits": ("failed", 7, None), "slow": ("failed", 124, None), "unchecked": ("failed", 0, "failed")}
    assert [tasks.show(name, "a") for name in facts] == ["1"] * 3
    assert [tasks.show(name, "README.md") for name in ("exits", "slow")] == ["hello", "uncommitted"]


def test_the_queue_is_bounded_in_order_and_one_process_and_tasks_can_be_stopped(user, tasks):
    for name in ("first", "second", "third", "fourth"):
        tasks.start(name, f"echo {name} > a; {UNTIL_RELEASED}", "--jobs", 1)
    tasks.wait_for_file("first", "a")
    assert [task["state"] for task in tasks.listed().values()] == ["running", "queued", "queued", "queued"]
    assert len(tasks.processes("queue")) == len(tasks.processes("supervisor")) == 1
    assert "+first" in tasks("diff", "first").stdout
    assert "is running" in tasks("apply", "first", status=1).stderr
    assert "is queued" in tasks("rm", "second", status=1).stderr
    tasks("wait", "first", "--timeout", "0.1", status=124)

    tasks("stop", "second", "first")
    assert tasks.show("first", "a") == "first"
    tasks.wait_for_file("third", "a")
    assert [task["state"] for task in tasks.listed().values()] == ["stopped", "stopped", "running", "queued"]
    tasks("rm", "--force", "fourth", "third")
    eventually(lambda: not tasks.processes("queue") + tasks.processes("supervisor") + tasks.containers())


def test_ps_watch_follows_sandboxes_and_tasks_and_leaves_no_service(user, tasks, both_engines):
    def watched():
        return [line for line in terminal.text.split("\n") if str(user.project) in line]

    def shows(*patterns):
        terminal.read()
        return len(watched()) == len(patterns) and all(map(re.search, patterns, watched()))

    with Terminal(user, "ps", "--watch", size=(100, 250)) as terminal:
        terminal.expect("o")
        tasks.start("watched", UNTIL_RELEASED)
        eventually(lambda: shows(r"^\w{12} +claude .* watched ", r"^watched +claude +running"), 60)
        tasks.release("watched")
        eventually(lambda: shows(r"^watched +claude +done"), 60)
        terminal.child.kill(signal.SIGINT)
        assert terminal.status() == 130
    assert not list(user.folders.runtime.glob("api-*"))
    assert user.call(["pgrep", "-f", f"{user.folders.runtime}/api-"], status=None).stdout == ""
