"""Puts the real API key into requests for the agent's own API, and into no others."""

import re
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

from hive_sandbox.egress.gateway.gate import Refusal
from hive_sandbox.egress.gateway.peer import Headers
from hive_sandbox.egress.urls import Url

KEY_HEADERS = (b"authorization", b"x-api-key", b"x-goog-api-key", b"api-key")
"""An API may quote any other header in an error message, and so hand the key back."""
METHODS = (b"GET", b"HEAD", b"POST", b"PUT", b"PATCH", b"DELETE", b"OPTIONS")
"""Not TRACE, whose answer is the request."""


class Front:
    """A port inside that stands for one API."""

    def __init__(self, url: Url, keys: Mapping[str, str]) -> None:
        self.url = url
        self._prefix = url.path.partition("?")[0].rstrip("/").encode() + b"/"
        self._values = {
            f"{scheme}{placeholder}".encode(): f"{scheme}{key}".encode()
            for placeholder, key in keys.items()
            for scheme in ("", "Bearer ", "bearer ")
        }

    def sign(self, method: bytes, target: bytes, headers: Headers) -> Headers:
        path = target.partition(b"?")[0] + b"/"
        climbs = b".." in re.split(rb"[/\\;]", unquote_to_bytes(unquote_to_bytes(path)))
        if method not in METHODS or climbs or not path.startswith(self._prefix):
            raise Refusal(403, "hive adds the API key only to ordinary requests under the API's own address.")
        signed = [(name, self._values.get(v, v) if name.lower() in KEY_HEADERS else v) for name, v in headers]
        if self.url.login and all(name.lower() != b"authorization" for name, _ in headers):
            signed.append((b"Authorization", self.url.basic_credentials))
        return signed
