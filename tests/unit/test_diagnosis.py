import os
import pwd

import pytest

from hive_sandbox.engine.diagnosis import diagnose
from hive_sandbox.host import checks


@pytest.mark.parametrize(
    ("complaint", "said"),
    [
        ("Error: writing blob: write /var/tmp/x: no space left on device", "the disk is full"),
        ("Error: OCI runtime error: crun: cgroups in hybrid mode not supported", "crun runtime cannot work"),
        ("Error: keep-id is only supported in rootless mode", "--allow-root"),
        ("Cannot connect to Podman. Please verify your connection", "does not answer"),
        ('runc: exec: "bash": executable file not found in $PATH', "has no bash"),
        ("npm error code SELF_SIGNED_CERT_IN_CHAIN", "extra-ca.pem"),
    ],
)
def test_podmans_words_become_a_cause_and_a_cure(user, complaint, said):
    user.write("~/bin/podman", "#!/bin/sh\necho runc", 0o755)
    assert said in str(diagnose(complaint, {"PATH": f"{user.home}/bin:{os.environ['PATH']}"}))


def test_a_missing_helper_is_named(monkeypatch):
    monkeypatch.setattr(checks.shutil, "which", lambda name, path: None if name in ("iptables", "nft") else name)
    assert "apt install iptables" in diagnose("Error: netavark: No such file or directory (os error 2)", {}).hint


@pytest.mark.parametrize(
    ("rows", "is_fault"), [("other:100000:65536", True), ("{}:100000:10", True), ("{}:100000:65536", False)]
)
def test_subordinate_ids(tmp_path, monkeypatch, rows, is_fault):
    account = pwd.getpwnam("nobody")
    monkeypatch.setattr(os, "getuid", lambda: account.pw_uid)
    (tmp_path / "subuid").write_text(rows.format("nobody"))
    fault = checks.subordinate_ids({}, [tmp_path / "subuid"])
    assert bool(fault and "usermod --add-subuids" in fault.cure) == is_fault


def test_ids_that_came_after_podman_s_first_use(user, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1500)
    monkeypatch.setattr(checks, "subordinate_ids", lambda env: None)
    user.write("~/bin/podman", '#!/bin/sh\ncase $1 in info) echo 1 ;; system) echo "$*" >"$0.called" ;; esac', 0o755)
    checks.current_mapping({"PATH": f"{user.home}/bin"}).fix.apply()
    assert (user.home / "bin/podman.called").read_text() == "system migrate\n"


def test_a_closed_tun_device_and_a_foreign_runtime_folder(tmp_path):
    assert "chmod 666" in checks.tun_device({}, str(tmp_path / "tun")).cure
    assert "unset XDG_RUNTIME_DIR" in checks.runtime_folder({"XDG_RUNTIME_DIR": str(tmp_path / "gone")}).cure
