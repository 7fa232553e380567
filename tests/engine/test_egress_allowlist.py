"""`--egress allowlist`. The gateway is chained to a mock company proxy, so nothing leaves the loopback."""

import io
import json
import os
import signal
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support.egress import CompanyProxy, Listener, Site, gateway_of, make_certificate
from tests.support.model_api import AGENTS, KEY, ModelApi
from tests.support.terminal import Terminal
from tests.support.user import eventually

SEARCH = """#!/bin/bash
# Prints where the key, whose two halves are the arguments, can be found.
python3 - "$@" <<'END'
import glob, os, re, sys
head, tail = (part.encode() for part in sys.argv[1:])
key = re.compile(re.escape(head) + b"(?:)" + re.escape(tail))
roots = ("/home/agent", "/hive", "/tmp", "/run", "/etc", "/workspace", "/dev/shm")
paths = [os.path.join(folder, name) for root in roots for folder, _, names in os.walk(root) for name in names]
paths += [path for kind in ("environ", "cmdline") for path in glob.glob(f"/proc/[0-9]*/{kind}")]
found = [p for p in paths if os.path.isfile(p) and os.access(p, os.R_OK) and key.search(open(p, "rb").read())]
print("searched" if len(paths) > 100 else "too few", found)
END
"""


@pytest.fixture
def company(user):
    """site.test and other.test, behind a proxy, with a certificate that the user trusts."""
    certificate = make_certificate(user.root)
    user.write("~/.hive/extra-ca.pem", certificate.read_text())
    with Site() as plain, Site(certificate) as secure:
        ports = {80: plain.port, 443: secure.port}
        routes = {f"{name}.test:{port}": ports[port] for name in ("site", "other") for port in ports}
        with CompanyProxy(routes) as proxy:
            proxy.site, proxy.site_certificate = secure, certificate
            user.env |= proxy.env | {"HIVE_EGRESS": "allowlist"}
            yield proxy


class Shell:
    """A running sandbox that takes one command after another."""

    def __init__(self, user, *flags):
        self.process = user.start("run", "claude", *flags, "--cmd", 'while read -r line; do eval "$line"; echo; done')
        assert self.run("printf up") == "up"

    def send(self, command):
        print(command, file=self.process.stdin, flush=True)

    def run(self, command):
        self.send(command)
        return self.process.stdout.readline().strip()

    def end(self):
        return self.process.communicate("")[1]


def test_only_allowed_hosts_pass_and_the_rest_is_reported(user, company, both_engines):
    script = """curl -sS https://site.test/secret-path http://site.test/; echo
        ip -brief link | cut -d ' ' -f 1; ip route
        curl -sS http://other.test/; curl -s https://other.test/; tail -n 1 /hive/run/blocked.txt
        curl -s --connect-to other.test:443:site.test:443 https://other.test/; echo $?"""
    done = user.sh(script, "--allow", "site.test")
    fetched, devices, plain, secure, fronted = done.stdout.splitlines()
    assert (fetched, devices, fronted) == ("hellohello", "lo", "35")
    assert plain.endswith("hive net allow other.test") and "other.test:443" in secure
    assert "blocked other.test" in done.stderr and not any("other.test" in head for head in company.heads)

    (log,) = json.loads(user.hive("net", "log", "--json").stdout)["runs"]
    rows = {(row["host"], row["port"], row["verdict"]): row for row in log["hosts"]}
    assert rows["site.test", 443, "allowed"]["received"] > 500 and "secret-path" not in str(log)
    assert {("other.test", 80, "blocked"), ("other.test", 443, "wrong-name")} <= rows.keys()


def publish_packages(user, site):
    wheel, tarball, manifest = io.BytesIO(), io.BytesIO(), b'{"name": "demo", "version": "1.0.0"}'
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("demo.py", "print('from pip')")
        archive.writestr("demo-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1\n")
        archive.writestr("demo-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("demo-1.dist-info/RECORD", "")
    with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
        for name, content in (("package.json", manifest), ("index.js", b"console.log('from npm')")):
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    version = json.loads(manifest) | {"dist": {"tarball": "https://site.test/demo.tgz"}}
    listing = {"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    site.files |= {
        "/simple/demo/": ("text/html", b'<a href="/demo-1-py3-none-any.whl">demo</a>'),
        "/demo-1-py3-none-any.whl": ("application/zip", wheel.getvalue()),
        "/npm/demo": ("application/json", json.dumps(listing).encode()),
        "/demo.tgz": ("application/gzip", tarball.getvalue()),
    }
    user.make_repository()
    user.git("update-server-info")
    stored = (path for path in (user.project / ".git").rglob("*") if path.is_file())
    site.files |= {f"/{path.relative_to(user.project)}": ("text/plain", path.read_bytes()) for path in stored}


def test_everyday_tools_need_no_set_up(user, company):
    publish_packages(user, company.site)
    with Site() as local:
        user.write(
            "fetch.mjs",
            f"""for (const url of ['https://site.test/', 'http://site.test/', 'http://localhost:{local.port}/'])
                  console.log(await (await fetch(url)).text());
                await fetch('https://other.test/').catch(() => console.log('refused'));""",
        )
        script = """set -e; node fetch.mjs; cd /tmp; wget -qO- https://site.test/; echo
            git clone -q https://site.test/.git copy; cat copy/README.md
            pip install -q --disable-pip-version-check -i https://site.test/simple demo; python3 -m demo
            npm install --silent --no-audit --registry https://site.test/npm demo; node -e 'require("demo")'"""
        script = script.replace("wget -qO-", 'wget --ca-certificate "$SSL_CERT_FILE" -qO-')
        done = user.sh(script, "--allow", "site.test", "--host-port", local.port)
    assert done.stdout.splitlines() == [*["hello"] * 3, "refused", "hello", "hello", "from pip", "from npm"]


def test_git_over_ssh_passes_when_gemini_runs_it(user, company, api):
    heard = []

    def greet(end):
        """ssh offers its ciphers only once it has read the server's banner."""
        end.sendall(b"SSH-2.0-mock\r\n")
        with end.makefile("rb") as stream:
            heard.extend((stream.readline(), stream.read(int.from_bytes(stream.read(4)))))

    with Listener(greet) as server:
        company.routes["site.test:22"] = server.port
        command = "git clone git@site.test:x; git clone git@other.test:x 2>refusal"
        user.hive("run", "gemini", "--allow", "site.test", "--prompt", f"RUN{{{command}}}RUN", env=api.env("gemini"))
    assert heard[0].startswith(b"SSH-2.0-OpenSSH") and b"curve25519" in heard[1]
    assert "hive net allow other.test:22" in (user.project / "refusal").read_text()


def prompt_and_search(user, agent, env):
    user.write("search", SEARCH, 0o755)
    command = f"./search {KEY[:10]} {KEY[10:]} >found; node -e 'fetch(process.argv[1])' https://site.test/from-node"
    done = user.hive("run", agent, "--allow", "site.test", "--prompt", f"RUN{{{command}}}RUN", env=env)
    assert "DONE" in done.stdout
    return (user.project / "found").read_text()


@pytest.mark.parametrize("agent", AGENTS)
def test_each_agent_works_and_its_key_stays_outside(user, company, api, agent):
    assert prompt_and_search(user, agent, api.env(agent)) == "searched []\n"
    assert all(KEY in str(seen.headers) for seen in api.requests if seen.body)
    assert [path for path, _, _ in company.site.seen] == ["/from-node"]


def test_the_key_reaches_the_vendor_s_own_address_over_tls_from_a_remote_engine(user, company, service_url):
    with ModelApi(company.site_certificate) as api:
        env = {"ANTHROPIC_API_KEY": KEY, "CONTAINER_HOST": service_url, "HTTPS_PROXY": api.url}
        assert prompt_and_search(user, "claude", env) == "searched []\n"
    prompts = [seen.headers for seen in api.requests if seen.path.startswith("/v1/messages")]
    assert prompts and all((sent["host"], sent["x-api-key"]) == ("api.anthropic.com", KEY) for sent in prompts)


def test_a_subscription_login_passes_untouched(user, company):
    with ModelApi(company.site_certificate) as api:
        env = {"CLAUDE_CODE_OAUTH_TOKEN": KEY, "HTTPS_PROXY": api.url}
        assert "/environ" in prompt_and_search(user, "claude", env)
    assert any(seen.headers.get("authorization") == f"Bearer {KEY}" for seen in api.requests)


def test_allow_and_deny_reach_a_running_sandbox_of_this_project_only(user, company):
    shell = Shell(user)
    user.hive("net", "allow", "site.test", cwd=user.write("~/elsewhere/file").parent)
    assert shell.run("curl -s https://site.test/") == ""
    user.hive("net", "allow", "site.test")
    assert shell.run("curl -s https://site.test/") == "hello"
    company.site.next_event.release()
    assert shell.run("curl -sN https://site.test/events") == "event"
    user.hive("net", "deny", "site.test")
    assert company.site.abandoned.wait(20) and shell.process.stdout.readline() == "\n"
    (run_id,) = user.live_runs()
    user.hive("net", "allow", "--sandbox", run_id[:6], "other.test")
    assert shell.run("curl -s https://other.test/ https://site.test/") == "hello"
    shell.end()
    assert user.sh("curl -s https://other.test/ https://site.test/", status=56).stdout == ""


def test_watch_asks_and_the_held_request_goes_on(user, company, both_engines):
    with Terminal(user, "net", "watch") as watch:
        watch.expect("watching")

        def answer(host, choice):
            eventually(
                lambda: watch.read() or (f"allow {host}:443?" in watch.text.splitlines()[-1] and watch.text[-1] == ":")
            )
            watch.send(f"{choice}\n")

        urls = "https://site.test/ https://site.test/ https://other.test/ https://site.test/ https://other.test/"
        run = user.start("run", "claude", "--cmd", f"for url in {urls}; do curl -s $url || printf refused; echo; done")
        for host, choice, result in (("site", "o", "hello"), ("site", "a", "hello"), ("other", "d", "refused")):
            answer(f"{host}.test", choice)
            assert run.stdout.readline() == f"{result}\n"
            watch.expect("allowed" if choice != "d" else "denied")
        assert run.stdout.read() == "hello\nrefused\n"
        watch.expect("closed", "received")
    assert user.sh("curl -s https://site.test/").stdout == "hello"


def test_killing_the_gateway_cuts_the_sandbox_off(user, company, both_engines):
    shell = Shell(user, "--allow", "site.test")
    assert shell.run("curl -s https://site.test/") == "hello"
    os.kill(gateway_of(shell.process), signal.SIGKILL)
    assert shell.run("curl -s https://site.test/ || printf 'cut off'") == "cut off"
    assert "its gateway does not answer" in user.hive("net", "deny", "site.test", status=1).stderr
    shell.end()
    assert shell.process.returncode == 0


def test_the_gateway_is_hardened_and_dies_with_the_launcher(user, company):
    shell = Shell(user)
    process = Path(f"/proc/{gateway_of(shell.process)}")
    assert "NoNewPrivs:\t1" in (process / "status").read_text()
    assert (process / "environ").stat().st_uid == 0, "the user's other programs can read its memory"
    shell.process.kill()
    eventually(lambda: not process.exists() or "zombie" in (process / "status").read_text())


def test_watch_takes_answers_from_a_pipe_and_only_shows_once_that_ends(user, company):
    shell, watch = Shell(user), user.start("net", "watch")
    assert "joined" in watch.stdout.readline()
    print("what\nrun", file=watch.stdin, flush=True)
    assert shell.run("curl -s https://site.test/ http://site.test/") == "hellohello"
    watch.stdin.close()
    assert any("joined" in line for line in watch.stdout)
    assert shell.run("curl -s https://other.test/ || printf refused") == "refused"
    assert any("blocked" in line and "other.test:443" in line for line in watch.stdout)
    shell.end()
