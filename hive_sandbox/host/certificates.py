"""The extra certificate authorities of a TLS-inspecting proxy."""

import os
from collections.abc import Mapping
from pathlib import Path

from hive_sandbox.errors import HiveError
from hive_sandbox.settings.folders import Folders

BUNDLE_VARIABLES = (
    "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
)  # fmt: skip
"""Between them, these make every agent and package client trust one bundle."""

ADDED_BY_ADMINISTRATOR = ("/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors")
"""Where Debian and Fedora keep the authorities that were added to the system's own."""

BEGIN, END = b"-----BEGIN CERTIFICATE-----", b"-----END CERTIFICATE-----"


def extra_certificates(env: Mapping[str, str], folders: Folders) -> bytes:
    """The certificates as PEM, without any private key that shares their file."""
    own = folders.home / "extra-ca.pem"
    added = (
        f"{folder}/{name}" for top in ADDED_BY_ADMINISTRATOR for folder, _, files in os.walk(top) for name in files
    )
    readable = sorted(path for path in added if path.endswith((".crt", ".pem")) and os.access(path, os.R_OK))
    named = dict.fromkeys((str(own), *(env.get(name, "") for name in BUNDLE_VARIABLES[:2]), *readable))
    found = {path: _certificates(Path(path).read_bytes()) for path in named if os.path.isfile(path)}
    if found.get(str(own)) == b"":
        hint = f"Convert it: openssl x509 -inform der -in FILE -out {own}"
        raise HiveError(f"{own} holds no PEM certificate", hint)
    return b"".join(found.values())


def _certificates(pem: bytes) -> bytes:
    return b"".join(BEGIN + block.partition(END)[0] + END + b"\n" for block in pem.split(BEGIN)[1:] if END in block)
