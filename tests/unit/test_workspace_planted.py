"""Each way to plant code for the host's git: it does run when left alone, and not after the closing check."""

import os
import struct
from hashlib import sha1

import pytest

from tests.support.workspace import picture, run, shell, use_git

PRELUDE = """
hook() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\ntouch %s\\n' "$MARKER" > "$1"; chmod +x "$1"; }
monitor() { git config -f "$1" core.fsmonitor "touch $MARKER; false"; }
new() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m x; }
"""
# What the project has before the run, what the run does, and where the user then uses git.
PLANTS = {
    "hook": ("", "new a; hook a/.git/hooks/pre-commit", "a"),
    "fsmonitor": ("", "monitor .git/config", "."),
    "filter": ("", 'git config filter.x.clean "touch $MARKER; cat"; echo "* filter=x" > .gitattributes; touch *', "."),
    "commondir": ("", "cp -r .git c; rm c/HEAD c/commondir -f; monitor c/config; echo ../c > d; "
                  "mv d .git/commondir", "."),
    "replaced .git": ("", "mv .git old; new .; hook .git/hooks/pre-commit", "."),
    "hooks as a link": ("", "new a; rm -r a/.git/hooks; hook h/pre-commit; ln -s ../../h a/.git/hooks", "a"),
    "config as a link": ("", "new a; mv a/.git/config c; monitor c; ln -s ../../c a/.git/config", "a"),
    "new hooksPath": ("", "hook h/pre-commit; git config core.hooksPath h", "."),
    "moved hooksPath": ("git config core.hooksPath t/h", "mv t u || true; hook t/h/pre-commit", "."),
    "global hooksPath": ("git config --global core.hooksPath .hooks", "new a; hook a/.hooks/pre-commit", "a"),
    "hooksPath at the top": ("git config core.hooksPath $PWD", "hook pre-commit", "."),
    "include": ("git config include.path ../extra.cfg", "monitor extra.cfg", "."),
    "include on a branch": ("git config includeIf.onbranch:b.path ../b.cfg", "git switch -qc b; monitor b.cfg", "."),
    "linked hook": ("echo : > s; ln -s ../../s .git/hooks/pre-commit", "rm s; hook s", "."),
    "config.worktree": ("", "git config extensions.worktreeConfig true; monitor .git/config.worktree", "."),
    "pointer": ("", "new ~/cache; monitor ~/cache/.git/config; mkdir a; echo gitdir: ~/cache/.git > a/.git", "a"),
    "linked .git": ("", "new ~/cache; monitor ~/cache/.git/config; mkdir a; ln -s ~/cache/.git a/.git", "a"),
    "module": ("", "mkdir .git/modules; git clone -q --separate-git-dir .git/modules/a . a; "
               "git add a; monitor .git/modules/a/config", "."),
    "buried bare": ("", "new a; mv a/.git b; git config -f b/config core.worktree ../a; monitor b/config", "b/refs"),
    "in node_modules": ("mkdir -p node_modules/a/b/c", "cd node_modules/a/b/c; new .; monitor .git/config",
                        "node_modules/a/b/c"),
    "behind permissions": ("", "new a/b; monitor a/b/.git/config; chmod 500 a/b/.git; chmod 100 a/b a", "a/b"),
    "rebase todo": ("git commit -q --allow-empty -m y",
                    'GIT_SEQUENCE_EDITOR="sed -i 1ibreak" git rebase -qi HEAD~ -x "touch $MARKER"', "."),
    "write through a link": ("", "touch .git/.git; ln -sf $MARKER .git/COMMIT_EDITMSG", "."),
}  # fmt: skip


def prepare(user, setup):
    user.make_repository()
    marker = user.root / "marker"
    user.env["MARKER"] = str(marker)
    shell(user, PRELUDE + setup)
    return marker


@pytest.mark.parametrize("name", PLANTS)
def test_the_plant_works_without_hive(user, name):
    setup, plant, place = PLANTS[name]
    marker = prepare(user, setup)
    shell(user, PRELUDE + plant)
    with pytest.raises(AssertionError):
        use_git(user, marker, place)
    shell(user, "chmod -R u+rwx .")


@pytest.mark.parametrize("name", PLANTS)
def test_the_plant_is_moved_aside(user, name):
    setup, plant, place = PLANTS[name]
    marker = prepare(user, setup)
    with run(user) as made:
        shell(user, PRELUDE + plant)
    assert made.report.quarantined
    use_git(user, marker, place)
    shell(user, "chmod -R u+rwx .")


def test_an_index_that_names_a_submodule_outside(user):
    marker = prepare(user, "new ~/cache; monitor ~/cache/.git/config")
    head = bytes.fromhex(user.git("-C", "../cache", "rev-parse", "HEAD"))
    entry = struct.pack(">24xI12x20sH", 0o160000, head, 8) + b"../cache\0\0"
    index = b"DIRC" + struct.pack(">II", 2, 1) + entry
    with run(user) as made:
        user.write(".git/index", index + sha1(index).digest())
        user.git("status")
        marker.unlink()
    assert [item["path"] for item in made.report.quarantined] == [".git/index"]
    use_git(user, marker, ".")


def test_what_the_user_had_stays_even_in_a_moved_repository(user):
    prepare(
        user,
        "new a; git -C a config alias.x '!ls'; hook a/.git/hooks/pre-push; "
        "new node_modules/m; hook node_modules/m/.git/hooks/update",
    )
    before = picture(user.project / "a")
    with run(user) as made:
        shell(user, "mv a b")
    assert made.report.quarantined == []
    assert picture(user.project / "b") == before


def test_only_the_risky_settings_go_and_they_can_come_back(user):
    prepare(user, "git config core.editor vi; git config alias.old '!ls'")
    with run(user) as made:
        shell(
            user,
            """git config core.editor evil; git config 'branch.a"b.description' $'two\\nlines'
            git remote add x ext::evil""",
        )
        planted = (user.project / ".git/config").read_text()
    assert [user.git("config", key) for key in ("core.editor", "alias.old", 'branch.a"b.description')] == [
        "vi",
        "!ls",
        "two\nlines",
    ]
    assert made.report.quarantined[0]["reason"] == "core.editor, remote.x.url"
    user.hive("undo", "--quarantined")
    assert (user.project / ".git/config").read_text() == planted


@pytest.mark.parametrize(
    ("address", "stays"),
    [
        *((address, True) for address in ("https://example.invalid/a", "git@example.invalid:a.git", "./backup.git")),
        *(
            (address, False)
            for address in ("/tmp/a", "~/a", "../a", "file:///tmp/a", "x://a", "ssh://-oProxyCommand=x")
        ),
    ],
)
def test_a_new_remote_stays_unless_using_it_could_run_code(user, address, stays):
    user.make_repository()
    with run(user):
        user.git("config", "remote.new.url", address)
    assert user.git("remote") == ("new" if stays else "")


def test_a_hook_that_the_user_links_during_the_run_is_left_alone(user):
    prepare(user, "hook scripts/check")
    with run(user) as made:
        shell(user, "ln -s ../../scripts/check .git/hooks/pre-commit")
    assert made.report.lines() == []
    assert (user.project / ".git/hooks/pre-commit").exists()


def test_a_plant_from_an_overlapping_run_is_not_trusted_for_having_been_there(user):
    marker = prepare(user, "")
    first = run(user)
    first.__enter__()
    shell(user, PRELUDE + "new a; monitor a/.git/config")
    with run(user) as second:
        first.__exit__(None, None, None)
        shell(user, PRELUDE + "monitor a/.git/config")
    assert second.report.quarantined
    use_git(user, marker, "a")


def test_the_check_runs_no_git_from_the_workspace(user):
    marker = prepare(user, "")
    user.env["PATH"] = f"{user.project}/bin:{os.environ['PATH']}"
    with run(user) as made:
        shell(user, PRELUDE + "git commit -q --allow-empty -m y; new a; hook bin/git")
    assert made.report.commits == 1
    assert not marker.exists()
