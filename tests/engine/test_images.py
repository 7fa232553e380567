"""Image resolution, updates and pruning, each in an empty store of its own."""

import json
import os
import signal

import pytest

from tests.support.engine import DEAD_PROXY, Engine
from tests.support.tiny_image import BUILD_TOOLS, import_image, loopback_registry
from tests.support.user import User, eventually

VERSION = ("run", "claude", "--egress", "none", "--", "--version")


@pytest.fixture
def engine(tmp_path):
    made = Engine(os.urandom(3).hex(), tmp_path / "engine")
    yield made
    made.destroy()


@pytest.fixture
def user(tmp_path, engine):
    with User.create(tmp_path) as made:
        engine.admit(made)
        import_image(made, "localhost/start", BUILD_TOOLS)
        made.env["HIVE_BASE_IMAGE"] = "localhost/start"
        publish(made, "1.0.0")
        yield made


@pytest.fixture
def registry(tmp_path, user):
    with loopback_registry(tmp_path) as address:
        user.env |= {"HIVE_REGISTRY": f"{address}/team", "HIVE_TLS_VERIFY": "false"}
        yield address


def publish(user, version):
    user.env["NPM_CONFIG_REGISTRY"] = f"https://npm.invalid/{version}"


def listed(user, *flags):
    return {image["name"]: image for image in json.loads(user.hive("list", "--json", *flags).stdout)["images"]}


def image_ids(user):
    return set(user.podman("images", "--all", "--quiet", "--no-trunc").split())


def test_a_custom_image_is_used_as_it_is_with_every_control(user):
    import_image(user, "mine", {"claude": '#!/bin/sh\necho mine "$@"'}, "ENTRYPOINT=/nothing", "USER=0", "VOLUME=/data")
    user.podman("tag", "mine", "hive-claude")
    user.write("~/.claude/skills/a/SKILL.md", "skill")
    assert user.hive("run", "claude", "--ask", "--", "x").stdout == "mine x\n"
    done = user.sh("id -un; cat ~/.claude/skills/a/SKILL.md /proc/self/status; touch made ~/made; ! touch /bin/x")
    assert done.stdout.startswith("agent\nskill") and "CapBnd:\t0000000000000000" in done.stdout
    assert (user.project / "made").stat().st_uid == os.getuid()
    assert listed(user)["hive-claude"]["origin"] == "custom"
    assert "your own image" in user.hive("update", "--force").stdout
    assert "has no `bd`" in user.sh("true", env={"HIVE_BEADS": "1"}, status=125).stderr
    user.podman("tag", "mine", "hive-codex")
    assert "no `codex` on its PATH" in user.hive("run", "codex", status=125).stderr


def test_a_missing_image_is_built_once_for_everyone(user):
    runs = [user.start(*VERSION) for _ in range(4)]
    results = [run.communicate("") for run in runs]
    assert [stdout for stdout, _ in results] == ["1.0.0\n"] * 4, results
    said = "".join(stderr for _, stderr in results)
    assert (said.count("building hive-base\n"), said.count("building hive-claude 1.0.0\n")) == (1, 1)


def test_push_then_pull_in_place_of_a_build(user, registry):
    user.hive("build", "claude")
    assert user.hive("push").stdout == f"{registry}/team/hive-claude:latest\n"
    user.podman("rmi", "--all", "--force")
    done = user.hive(*VERSION)
    assert (done.stdout, "building" in done.stderr) == ("1.0.0\n", False)
    assert [(name, image["origin"]) for name, image in listed(user).items()] == [("hive-claude", "pulled")]
    assert "claude: 1.0.0 is up to date" in user.hive("update").stdout


@pytest.mark.parametrize(("verify", "reason"), [("false", "manifest unknown"), ("true", "HTTP response to HTTPS")])
def test_a_failed_pull_says_why_and_builds(user, registry, verify, reason):
    done = user.hive(*VERSION, env={"HIVE_TLS_VERIFY": verify})
    assert done.stdout == "1.0.0\n"
    assert reason in done.stderr


def test_the_base_starts_from_nodes_image(user, registry, engine):
    user.podman("push", "--tls-verify=false", "localhost/start", f"{registry}/library/node:lts-trixie-slim")
    rerouted = f'[[registry]]\nprefix = "docker.io"\nlocation = "{registry}"\ninsecure = true\n'
    engine.registries.write_text(rerouted)
    del user.env["HIVE_BASE_IMAGE"]
    assert "Debian packages" not in user.hive("build", "base", env=DEAD_PROXY).stderr
    assert list(listed(user)) == ["hive-base"]


def test_updates_move_the_version_and_drop_only_what_they_supersede(user):
    user.hive("build", "claude")
    user.write("Containerfile", "FROM hive-claude\nENV MINE=1\n")
    users_own = user.podman("build", "--quiet", "--layers=false", ".").split()[-1]
    user.hive("build", "codex")
    assert "claude: 1.0.0 is up to date" in user.hive("update").stdout

    publish(user, "1.1.0")
    assert listed(user, "--check")["hive-codex"]["outdated"] == "1.1.0 is out"
    assert "codex: 1.0.0 -> 1.1.0" in user.hive("update").stdout
    assert user.hive(*VERSION).stdout == "1.1.0\n"
    count = len(image_ids(user))
    assert "claude: 1.1.0 -> 1.1.0" in user.hive("update", "claude", "--force").stdout
    user.hive("build", "base")
    assert listed(user)["hive-claude"]["outdated"] == "its base changed"
    user.hive("update")
    user.hive("prune")
    assert len(image_ids(user)) <= count + 1
    assert {users_own, user.podman("image", "inspect", "-f", "{{.Id}}", "start")} <= {i[7:] for i in image_ids(user)}


def test_a_broken_update_leaves_the_working_image(user):
    user.hive("build", "claude")
    before = image_ids(user)
    publish(user, "6.6.6")
    assert "fails `claude --version`" in user.hive("update", status=125).stderr
    assert user.hive(*VERSION).stdout == "1.0.0\n"
    assert image_ids(user) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_update_leaves_the_working_image(user, number):
    user.hive("build", "claude")
    before = image_ids(user)
    publish(user, "9.9.9")
    process = user.start("update")
    eventually(lambda: "working-container" in user.podman("ps", "--all", "--external"))
    process.send_signal(number)
    assert process.wait(60) in (130, -9)
    assert user.hive(*VERSION).stdout == "1.0.0\n"
    user.hive("prune")
    assert image_ids(user) == before
    eventually(lambda: not user.podman("ps", "--all", "--external", "--quiet"))


def test_the_extra_ca_and_beads_reach_a_build_and_the_ca_stays_out_of_the_image(user, both_engines):
    user.write("~/.hive/extra-ca.pem", "-----BEGIN CERTIFICATE-----\nMARKca\n-----END CERTIFICATE-----\n")
    user.hive("build", "claude", env={"HIVE_BEADS": "1"})
    installed = user.sh("cat /installed", "--egress", "none").stdout
    assert "@beads/bd@1.0.4 | -----BEGIN CERTIFICATE-----" in installed
    assert b"MARKca" not in user.call(["podman", "save", "hive-claude"], text=False).stdout
    assert "SSL_CERT_FILE" not in user.podman("image", "inspect", "-f", "{{.Config.Env}}", "hive-claude")


@pytest.fixture
def service_url(engine):
    with engine.service() as url:
        yield url


def test_a_toolchain_is_built_once_per_content_and_agent_image(user):
    user.write(".hive.yaml", "packages: {npm: [left-pad]}\ncontainerfile: Steps\nbuildFiles: [data/list]\n")
    user.write("Steps", "FROM whatever\nCOPY data/list /list\n")
    user.write("data/list", "one\n")
    script = ("cat /list /installed; claude", "--egress", "none")
    untrusted = user.sh(*script)
    assert "left-pad" not in untrusted.stdout and "hive trust" in untrusted.stderr

    user.hive("trust", "--yes")
    first, second = user.sh(*script), user.sh(*script)
    assert first.stdout == second.stdout and "one" in first.stdout and "left-pad" in first.stdout
    assert "building" in first.stderr and "building" not in second.stderr

    user.write("data/list", "two\n")
    assert "+two" in user.hive("trust", "--yes").stdout
    publish(user, "2.0.0")
    assert user.sh(*script).stdout.startswith("two")
    user.hive("update")
    assert user.sh(*script).stdout.endswith("2.0.0\n")
    eventually(lambda: not user.leftovers())
    user.hive("prune")
    assert user.podman("images").count("toolchain-") == 1


def test_prune_removes_a_dead_runs_remains_and_nothing_else(user):
    user.hive("build", "claude")
    dead = "0123456789ab"
    labels = (f"--label=hive.run={dead}", f"--label=hive.folder={user.folders.runs}/{dead}")
    user.podman("create", f"--name=hive-{dead}", *labels, "start", "sh")
    user.podman("create", "--name=hive-mine", *labels, "start", "sh")
    for name in (f"hive-{dead}-github", "hive-mine"):
        user.podman("secret", "create", name, "-", stdin="x")
    live = user.start("run", "claude", "--egress", "none", "--cmd", "echo up; cat")
    assert live.stdout.readline() == "up\n"

    assert "1 leftover run " in user.hive("prune").stdout
    assert live.communicate("alive")[0] == "alive"
    eventually(lambda: user.podman("ps", "--all", "--format={{.Names}}") == "hive-mine")
    assert user.podman("secret", "ls", "--format={{.Name}}") == "hive-mine"


def test_a_listing_that_meets_a_removal_is_tried_again(user, engine):
    user.hive("build", "base")
    stumble = '[ "$1" = images ] && mkdir ~/stumbled 2>/dev/null && echo "Error: image not known" >&2 && exit 125'
    user.write("~/bin/podman", f'#!/bin/sh\n{stumble}\nexec {engine.bin}/podman "$@"\n', 0o755)
    user.env["PATH"] = f"{user.home}/bin:{user.env['PATH']}"
    assert list(listed(user)) == ["hive-base"]
    assert (user.home / "stumbled").exists()
