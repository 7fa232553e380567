"""A TLS-inspecting proxy on loopback that forwards nothing, and itself plays the vendors and GitHub."""

import base64
import subprocess

from tests.support.model_api import Handler, ModelApi

HOSTS = (
    "api.anthropic.com", "platform.claude.com", "api.openai.com", "generativelanguage.googleapis.com",
    "models.example", "github.com", "api.github.com",
)  # fmt: skip
GITHUB_TOKEN = "gho_madeUp41b7e2"


class GitHubHandler(Handler):
    def do_POST(self):
        host, given = self.headers.get("Host"), self.headers.get("Authorization", "")
        if "login/device/code" in self.path:
            self.read_body()
            return self.send(
                200,
                {
                    "device_code": "d",
                    "user_code": "A-B",
                    "verification_uri": self.server.url,
                    "expires_in": 900,
                    "interval": 1,
                },
            )
        if "login/oauth/access_token" in self.path:
            self.read_body()
            return self.send(200, {"access_token": GITHUB_TOKEN, "token_type": "bearer", "scope": "repo"})
        if self.path.endswith("/user") and given.endswith(GITHUB_TOKEN):
            return self.send(200, {"login": "octo", "id": 1, "copilot_plan": "individual", "chat_enabled": True})
        if host != "github.com":
            return super().do_POST()
        body = self.read_body()
        if given != "Basic " + base64.b64encode(f"x-access-token:{GITHUB_TOKEN}".encode()).decode():
            return self.send(403, {})
        path, _, query = self.path.partition("?")
        cgi = {
            "GIT_PROJECT_ROOT": self.server.repositories,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "octo",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        head, _, data = subprocess.check_output(["git", "http-backend"], input=body, env=cgi).partition(b"\r\n\r\n")
        return self.send(200, data, head.decode().partition("Content-Type: ")[2].splitlines()[0])

    do_GET = do_POST


class Internet(ModelApi):
    def __init__(self, user):
        folder = self.repositories = user.root / "internet"
        folder.mkdir()
        make = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-days",
            "2",
        ]
        names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in HOSTS)
        authority = ["-subj", "/CN=Test CA", "-addext", "keyUsage=keyCertSign", "-keyout", "ca.key", "-out", "ca.pem"]
        leaf = [
            "-subj",
            "/CN=leaf",
            "-addext",
            names,
            "-addext",
            "basicConstraints=CA:FALSE",
            "-CA",
            "ca.pem",
            "-CAkey",
            "ca.key",
        ]
        user.call([*make, *authority], cwd=folder)
        user.call([*make, *leaf, "-keyout", "leaf.key", "-out", "leaf.pem"], cwd=folder)
        (folder / "server.pem").write_text((folder / "leaf.key").read_text() + (folder / "leaf.pem").read_text())
        user.write("~/.hive/extra-ca.pem", (folder / "ca.pem").read_text())
        super().__init__(folder / "server.pem")
        self.RequestHandlerClass = GitHubHandler
        self.flags += ("--env", f"HTTPS_PROXY={self.url}", "--env", "NO_PROXY=127.0.0.1")
