import pytest

from hive_sandbox.workspace.secrets import is_secret


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        "a/b/.env.local",
        ".ENV",
        "prod.env",
        "id_ed25519",
        "tls/server.key",
        ".aws/config",
        "client_secret_1.json",
    ],
)
def test_secret_by_default(path):
    assert is_secret(path, (), ())


@pytest.mark.parametrize(
    "path",
    [
        ".env.example",
        ".env.local.sample",
        "example.env",
        "id_rsa.pub",
        "env.py",
        ".env/bin/python",
        "service_account.py",
    ],
)
def test_not_secret_by_default(path):
    assert not is_secret(path, (), ())


@pytest.mark.parametrize(
    ("path", "hide", "reveal", "hidden"),
    [
        ("a/notes.txt", ["notes.txt"], [], True),
        ("a/private/deep/x", ["private"], [], True),
        ("a/b/x.db", ["a/*.db"], [], False),
        ("a/b/x.db", ["a/**/*.db"], [], True),
        ("app/[id]/x", ["app/[id]"], [], True),
        (".env", [], [".env"], False),
        ("a/.env", [], [".env"], True),
        ("a/.env", [], ["**/.env"], False),
        ("certs/a.key", [], ["certs"], False),
        ("private/a", ["private"], ["private/a"], False),
    ],
)
def test_hide_and_reveal(path, hide, reveal, hidden):
    assert is_secret(path, hide, reveal) == hidden
