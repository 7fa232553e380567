"""An installed hive works away from its checkout."""

import shutil
from pathlib import Path

import pytest

from tests.support.engine import ONLINE

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize(("installer", "source"), [("uv", "path"), ("uv", "git"), ("pipx", "wheel")])
def test_install(user, installer, source):
    user.env |= ONLINE | {"UV_PYTHON_DOWNLOADS": "never"}
    user.env.pop("PYTHONPATH", None)
    copy = user.root / "checkout"
    shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    target = str(copy)
    if source == "git":
        for step in (
            ["init"],
            ["add", "-A"],
            ["-c", "user.name=x", "-c", "user.email=x@example.invalid", "commit", "-m", "x"],
        ):
            user.git(*step, cwd=copy)
        target = f"git+{copy.as_uri()}"
    if source == "wheel":
        user.call(["uv", "build", "--out-dir", user.root / "dist"], cwd=copy)
        target = str(next((user.root / "dist").glob("*.whl")))
    user.call([installer, *(["tool"] if installer == "uv" else []), "install", target])
    shutil.rmtree(copy)

    hive = user.home / ".local/bin/hive"
    assert user.call([hive, "run", "claude", "--cmd", "echo works"]).stdout == "works\n"
    assert "recipe changed" not in user.call([hive, "list"]).stdout
