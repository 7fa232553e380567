"""`hive net`, and the network's part of a dry run."""

import fcntl
import json
import os
import shutil

import pytest

from hive_sandbox.egress import store

RULES_V1 = '{"version": 1, "rules": {"site.test": "answered", "10.0.0.0/8": "allow", "*.other.test": "deny"}}'
LOG_V1 = """{"version": 1, "run": "0123456789ab", "agent": "claude", "started": 1700000000.5, "hosts": [
{"host": "site.test", "port": 443, "verdict": "allowed", "connections": 2, "sent": 900, "received": 52000,
 "first": 1700000001.0, "last": 1700000009.0},
{"host": "other.test", "port": 22, "verdict": "blocked", "connections": 1, "sent": 0, "received": 0,
 "first": 1700000002.0, "last": 1700000002.0}]}"""
RUN_V1 = """{"version": 1, "project": "PROJECT", "mode": "internet", "configured": [], "trusted": [],
"temporary": {"10.0.0.1": "deny"}, "pid": null, "openings": {"4": [], "6": []}}"""


def rules(user, **options):
    listed = json.loads(user.hive("net", "rules", "--json", **options).stdout)["rules"]
    return {(row["target"], row["rule"], row["source"]) for row in listed}


def test_rules_are_kept_per_project_or_for_all(user):
    user.hive("net", "allow", "Site.Test.", "10.0.0.0/8:22")
    user.hive("net", "deny", "--all-projects", "*.other.test")
    shared = {("*.other.test", "deny", "all projects")}
    assert rules(user) == shared | {("site.test", "allow", "this project"), ("10.0.0.0/8:22", "allow", "this project")}
    assert rules(user, cwd=user.write("~/elsewhere/file").parent) == shared
    assert "stays blocked" in user.hive("net", "allow", "www.other.test").stderr
    user.hive("net", "forget", "site.test", "10.0.0.0/8:22", "www.other.test")
    assert rules(user) == shared and not list(user.project.iterdir())


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        ((), 2, "ACTION"),
        (("allow", "site.test", "https://site.test/x"), 2, "no scheme"),
        (("allow", "\x1b[2J"), 2, "\\x1b[2J"),
        (("allow", "--sandbox", "", "site.test"), 1, "hive ps"),
        (("forget", "site.test"), 1, "hive net rules"),
        (("log", "abc"), 1, "no network log"),
    ],
)
def test_bad_input_changes_nothing(user, args, status, words):
    assert words in user.hive("net", *args, status=status).stderr and rules(user) == set()


def test_version_1_files_open(user):
    user.write(store.rules_file(user.folders, user.project), RULES_V1)
    log = user.write(store.log_folder(user.folders, user.project) / "1700000000500-0123456789ab.json", LOG_V1)
    assert ("site.test", "answered", "this project") in rules(user)
    rows = [line.split() for line in user.hive("net", "log", "0123").stdout.splitlines()[2:]]
    assert rows[0] == ["site.test:443", "allowed", "2", "900", "B", "52.0", "kB"] and rows[1][1] == "blocked"
    assert store.blocked_hosts(log) == ("other.test",)

    run = user.write(store.record_file(user.folders.runs / "abc"), RUN_V1.replace("PROJECT", str(user.project)))
    lock = os.open(run.parent, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert ("10.0.0.1", "deny", "sandbox abc") in rules(user)
    finally:
        shutil.rmtree(run.parent)
        os.close(lock)


@pytest.mark.parametrize(
    "content", ["{", '{"version": 1}', '{"version": 1, "rules": {"a b": "deny"}}', RULES_V1.replace("deny", "dney")]
)
def test_damaged_rules_stop_a_run_and_are_not_overwritten(user, content):
    path = user.write(store.rules_file(user.folders, user.project), content)
    for args in (("run", "claude", "--dry-run"), ("net", "allow", "site.test")):
        assert "is damaged" in user.hive(*args, status=125).stderr
    assert path.read_text() == content


@pytest.mark.parametrize("mode", ["internet", "allowlist"])
def test_a_dry_run_shows_no_key_or_proxy_password(user, mode):
    env = {"HTTPS_PROXY": "http://me:hunter2@proxy.test:3128", "ANTHROPIC_API_KEY": "hunter3"}
    done = user.hive("run", "claude", "--egress", mode, "--dry-run", "--json", env=env)
    assert "HTTPS_PROXY" in done.stdout and "hunter" not in done.stdout + done.stderr
