import os
import shutil
from pathlib import Path

import pytest

from tests.support.engine import remove_store, unavailable
from tests.support.user import User


def test_a_healthy_host_passes_with_a_real_launch(user, both_engines):
    assert "sandbox starts and writes files as you" in user.hive("doctor").stdout


@pytest.fixture
def newcomer(tmp_path):
    """A user of the system's own Podman who has never run it."""
    with User.create(tmp_path / "new") as made:
        yield made
        remove_store([shutil.which("podman")], made.env, made.home, Path(made.env["XDG_RUNTIME_DIR"]))


def test_fix_switches_an_empty_store_to_overlay(newcomer):
    config = newcomer.write("~/.config/containers/storage.conf", '# mine\n[storage]\ndriver = "vfs"\n')
    assert "vfs storage driver" in newcomer.hive("doctor", status=None).stdout
    assert 'set driver = "overlay"' in newcomer.hive("doctor", "--fix").stdout
    assert newcomer.podman("info", "--format={{.Store.GraphDriverName}}") == "overlay"
    assert "# mine" in config.read_text()


def test_no_first_image_goes_into_a_store_that_fell_back_to_vfs(newcomer):
    env = {"STORAGE_DRIVER": "vfs", "HIVE_BASE_IMAGE": "localhost/none"}
    assert "`hive doctor --fix` to use overlay" in newcomer.sh("true", env=env, status=125).stderr
    newcomer.write("~/.config/containers/storage.conf", '[storage]\ndriver = "vfs"\n')
    assert "localhost/none" in newcomer.sh("true", env=env, status=125).stderr


def test_fix_discards_no_image(newcomer):
    newcomer.write("~/.config/containers/storage.conf", '[storage]\ndriver = "vfs"\n')
    newcomer.call(["podman", "import", "-", "precious"], stdin=bytes(10240), text=False)
    assert "Save your images" in newcomer.hive("doctor", "--fix").stdout
    assert "precious" in newcomer.podman("images")


def test_a_parent_that_the_mapping_cannot_pass(user):
    other_groups = set(os.getgroups()) - {os.getgid()}
    if not other_groups:
        unavailable("the test user needs a second group")
    project = user.write("~/team/project/file").parent
    os.chown(project.parent, -1, other_groups.pop())
    project.parent.chmod(0o770)
    done = user.sh("ls", cwd=project, status=None)
    # Some runtimes open the source before they take on the mapping, and then it simply works.
    assert done.stdout == "file\n" or (done.returncode == 125 and f"chmod o+x {project.parent}" in done.stderr)
