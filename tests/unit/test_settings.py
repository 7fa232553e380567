import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_sandbox.errors import HiveError
from hive_sandbox.host import certificates
from hive_sandbox.settings import values
from hive_sandbox.settings.load import apply, choose, user_settings, with_flags, yaml_entries
from hive_sandbox.settings.model import ExtraMount, Settings
from hive_sandbox.settings.node import Node
from hive_sandbox.settings.options import option_table
from hive_sandbox.settings.variables_file import parse_variables

HOME = Path("/home/u")
OPTIONS = option_table(HOME)
YAML = """version: 1
registry: registry.example.com/team
github:
  tokenMode: off
beads: {enabled: true, version: 1.10}
agentConfig:
  mode: read-only
mounts:
  - name: handbook
    host: ~/notes/handbook
    container: /mnt/handbook
    mode: read-write
"""
VARIABLES = "HIVE_NETWORK=other\nHIVE_TLS_VERIFY=false\nCLAUDE_HOME=~/my claude\n"


def load(user, name, content, env=None):
    user.write(f"~/.hive/{name}", content)
    return user_settings(env or {}, user.folders)


def test_a_clean_yaml_file(user):
    settings = load(user, "config.yaml", YAML)
    assert (settings.gh_token_mode, settings.beads, settings.beads_version) == ("off", True, "1.10")
    assert settings.mounts == (ExtraMount(user.home / "notes/handbook", "/mnt/handbook", writable=True),)
    assert settings.sources["github.tokenMode"].endswith("config.yaml:4")


@pytest.mark.parametrize(("name", "clean"), [("config.yaml", YAML), ("config", VARIABLES)])
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "   # why\n\n").rstrip(),
        lambda text: text.replace("off", "OFF").replace("false", "False").replace("read-only", "RO"),
        lambda text: (
            text if ":" in text else "".join('export {}="{}"\n'.format(*x.split("=")) for x in text.splitlines())
        ),
        lambda text: f"---\n{text}---\n" if ":" in text else text.replace("=", " = "),
    ],
)
def test_a_file_as_people_save_it(user, name, clean, resave):
    assert load(user, name, resave(clean))._replace(sources={}) == load(user, name, clean)._replace(sources={})


@pytest.mark.parametrize("name", ["config.yaml", "config"])
@pytest.mark.parametrize("content", ["", "\ufeff", "# nothing\n"])
def test_an_empty_file(user, name, content):
    assert load(user, name, content) == Settings()


def test_flags_beat_variables_beat_yaml_beats_the_plain_file(user):
    assert load(user, "config", "HIVE_EGRESS=none").egress_mode == "none"
    assert load(user, "config.yaml", "egress: {mode: open}").egress_mode == "open"
    settings = user_settings({"HIVE_EGRESS": "allowlist"}, user.folders)
    assert (settings.egress_mode, settings.sources["egress.mode"]) == ("allowlist", "HIVE_EGRESS")
    assert with_flags(settings, user.folders, [("--egress", "egress.mode", "internet")]).egress_mode == "internet"


@pytest.mark.parametrize(
    ("word", "mode"), [("true", "env-file"), ("1", "env-file"), ("Podman-Secret", "podman-secret")]
)
def test_token_modes(user, word, mode):
    assert user_settings({"HIVE_GH_TOKEN_MODE": word}, user.folders).gh_token_mode == mode


BOMB = "a: &a [xxxxxxxxxx]\n" + "".join(
    f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("config.yaml", "\nregistery: x", "config.yaml:2: unknown key registery\nDid you mean registry?"),
        ("config.yaml", "tokenMode: off", "Did you mean github.tokenMode?"),
        ("config.yaml", "network: a\nnetwork: b", ":2: network is repeated"),
        ("config.yaml", "egress.mode: none\negress: {mode: open}", ":2: egress.mode is repeated"),
        ("config.yaml", "egress: none", "egress is a section"),
        (
            "config.yaml",
            "agentConfig:\n  mode: readonly",
            ":2: `readonly` is not an access mode\nDid you mean read-only?",
        ),
        ("config.yaml", "github:\n\ttokenMode: off", ":2: broken YAML"),
        ("config.yaml", "network: host", "not a bridge network's name"),
        ("config.yaml", "version: 2", "Upgrade hive"),
        ("config.yaml", "mounts: [{host: $HOME/x, name: x}]", "variables are not expanded"),
        ("config.yaml", "mounts: [{host: x, name: x}]", "not an absolute path"),
        ("config.yaml", "mounts: [{host: /x, container: /mnt/../etc}]", "not a place under /mnt/"),
        ("config.yaml", "mounts: [{host: /x, name: x, mod: rw}]", "Did you mean mode?"),
        ("config.yaml", "agents: {claude: {package: x, command: x}}", "is taken"),
        ("config.yaml", "agents: {x: {package: x, command: x, prompt: run}}", "{prompt} is missing"),
        ("config.yaml", "packages: {apt: ['a; reboot']}", "not a Debian package"),
        ("config.yaml", "network: a".encode("utf-16"), "Save it as UTF-8"),
        pytest.param("config.yaml", BOMB, "past 1 MiB", id="aliases"),
        pytest.param("config.yaml", "a: " + "[" * 500_000, "levels deep", id="nesting"),
        pytest.param("config.yaml", "#" * (2**20 + 1), "larger than 1 MiB", id="size"),
        ("config", "HIVE_NETWROK=x", "config:1: unknown key HIVE_NETWROK\nDid you mean HIVE_NETWORK?"),
        ("config", "HIVE_BEADS=1\nHIVE_BEADS=0", ":2: HIVE_BEADS is repeated"),
        ("config", "network: x", ":1: expected KEY=VALUE"),
        ("config", 'HIVE_NETWORK="x', "quotes do not match"),
    ],
)
def test_a_bad_file_names_its_cause(user, name, content, said):
    with pytest.raises(HiveError) as error:
        load(user, name, content)
    assert said in str(error.value)


def result_or_error(work):
    try:
        return work()
    except HiveError as error:
        assert error.message and error.hint
        return None


@given(
    st.text(st.characters(exclude_categories=("C", "Zl", "Zp"), exclude_characters='"')),
    st.sampled_from(["", "export "]),
)
def test_a_quoted_value_is_read_back(value, prefix):
    assert parse_variables(f'{prefix}KEY="{value}"\n'.encode(), "f")["KEY"].value == value


@given(st.binary() | st.text("AB_= \"'#\\\n\r\texport\0").map(str.encode))
def test_any_variables_file_parses_or_is_explained(data):
    found = result_or_error(lambda: parse_variables(data, "f"))
    assert all(key.isidentifier() for key in found or ())


WORDS = (
    st.sampled_from(["host", "name", "package", "command", "prompt", "/mnt/x", "~", "1", "", "rw", "²", "0.0"])
    | st.text()
)
TREES = st.recursive(
    st.none() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(
    st.dictionaries(st.sampled_from(sorted(OPTIONS)), TREES, max_size=2).map(json.dumps)
    | st.text("a:-[]{}&*!|>'\" \n?<")
)
def test_any_yaml_gives_settings_or_is_explained(text):
    settings = result_or_error(
        lambda: apply(Settings(), [choose(*e) for e in yaml_entries(text.encode(), "f", OPTIONS)])
    )
    assert settings is None or settings.egress_mode in ("none", "allowlist", "internet", "open")


@given(
    st.lists(st.sampled_from(["/", ":", "~", "mnt", "/mnt/", "..", "rw", "a", "$", "\0", ","]), max_size=9).map("".join)
)
def test_any_mount_argument_lands_under_mnt_or_is_explained(text):
    if mount := result_or_error(lambda: values.mount(Node(text, "--mount"), HOME)):
        assert (
            mount.host.is_absolute() and mount.container.startswith("/mnt/") and ".." not in mount.container.split("/")
        )


def test_the_system_s_added_authorities_come_along_without_their_keys(user, monkeypatch):
    pem = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    user.write("~/added/company/proxy.crt", f"-----BEGIN PRIVATE KEY-----\nBBBB\n-----END PRIVATE KEY-----\n{pem}")
    user.write("~/added/old.crt.disabled", pem)
    monkeypatch.setattr(certificates, "ADDED_BY_ADMINISTRATOR", (str(user.home / "added"), "/no/such/folder"))
    assert certificates.extra_certificates({}, user.folders) == pem.encode()
