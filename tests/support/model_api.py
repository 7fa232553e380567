"""A scripted model API on the host's loopback, in the wire formats of all four CLIs.

A prompt that holds `RUN{command}RUN` gets one call of the CLI's shell tool. Any other turn gets the answer
`DONE seen=...`, which lists every `MARK_word` in the request, and so shows what reached the model.
"""

import base64
import json
import re
import ssl
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

KEY = "made-up-key-7f3a9c1e5b2d8046"
AGENTS = ("claude", "codex", "gemini", "copilot")
READY = {
    "claude": "bypass permissions on",
    "codex": "/workspace",
    "gemini": "Type your message",
    "copilot": "/ commands",
}
"""What each REPL shows once it takes input."""


class Seen(NamedTuple):
    path: str
    headers: dict
    body: str


def unsigned_jwt(lifetime, tag="x"):
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "account", "chatgpt_user_id": "user"}
    claims = {"exp": int(time.time() + lifetime), "email": "a@example.invalid", "https://api.openai.com/auth": account}
    parts = (
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({"alg": "none"}, claims)
    )
    return ".".join((*parts, tag))


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)


class ModelApi(ThreadingHTTPServer):
    """`script`, if set, maps the newest prompt's text to a command or None, in place of `RUN{...}RUN`."""

    daemon_threads = True

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port = self.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.flags = ("--egress", "none", "--host-port", str(self.port))
        self.certificate = certificate
        self.requests = []
        self.refreshes = []
        self.expired_tokens = set()
        self.script = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        pass  # The CLIs drop connections as they exit.

    def env(self, *agents):
        """The host variables that point these agents here, with an API key."""
        table = {
            "claude": {
                "ANTHROPIC_BASE_URL": self.url,
                "ANTHROPIC_API_KEY": KEY,
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            },
            "codex": {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": KEY},
            "gemini": {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": KEY, "GEMINI_MODEL": "scripted"},
            "copilot": {
                "COPILOT_PROVIDER_BASE_URL": f"{self.url}/v1",
                "COPILOT_PROVIDER_API_KEY": KEY,
                "COPILOT_OFFLINE": "true",
                "COPILOT_MODEL": "scripted",
            },
        }
        return {name: value for agent in agents for name, value in table[agent].items()}

    def next_command(self, turns, is_result):
        """The command to call now: None once the newest prompt's call has its result."""
        for turn in reversed(turns):
            if is_result(turn):
                return None
            if turn.get("role") in ("assistant", "model"):
                break
            text = "\n".join(strings(turn))
            if self.script and turn.get("role") == "user" and (command := self.script(text)):
                return command
            if not self.script and (found := re.findall(r"RUN\{(.*?)\}RUN", text, re.DOTALL)):
                return found[-1]
        return None

    def anthropic(self, request, answer):
        command = self.next_command(request["messages"], lambda turn: '"tool_result"' in json.dumps(turn))
        if command and any(tool.get("name") == "Bash" for tool in request.get("tools", ())):
            block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": "Bash", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": []}
        yield {
            "type": "message_start",
            "message": message | {"model": request["model"], "usage": {"input_tokens": 100}},
        }
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        reason = "end_turn" if block["type"] == "text" else "tool_use"
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 10}}
        yield {"type": "message_stop"}

    def responses(self, request, answer):
        command = self.next_command(request["input"], lambda turn: turn.get("type", "").endswith("call_output"))
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer}]}
        if command and not (request.get("text") or {}).get("format"):
            arguments = json.dumps({"cmd": command})
            item = {
                "type": "function_call",
                "call_id": uuid.uuid4().hex,
                "name": "exec_command",
                "arguments": arguments,
            }
        yield {"type": "response.output_item.done", "item": item}
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        yield {"type": "response.completed", "response": {"id": uuid.uuid4().hex, "usage": usage}}

    def gemini(self, request, answer):
        command = self.next_command(request["contents"], lambda turn: '"functionResponse"' in json.dumps(turn))
        call = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
        content = {"role": "model", "parts": [call if command else {"text": answer}]}
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
        yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}

    def chat(self, request, answer):
        command = self.next_command(request["messages"], lambda turn: turn["role"] == "tool")
        choice = {"index": 0, "delta": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
        if command and request.get("tools"):
            function = {"name": "bash", "arguments": json.dumps({"command": command, "description": "scripted"})}
            call = {"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}
            choice |= {"delta": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        chunk = {"id": "chat", "object": "chat.completion.chunk", "created": 0, "model": request["model"]}
        yield chunk | {"choices": [choice], "usage": usage}

    def refresh(self, path, body):
        """Each refresh token works once, as with the real services."""
        token = re.search(r'(?:refresh_token|code)"?\s*[:=]\s*"?([\w.#-]*)', body)[1]
        if not token or token in self.refreshes:
            return 400, {"error": "invalid_grant"}
        self.refreshes.append(token)
        serial = f"new{len(self.refreshes)}"
        access = f"access-{serial}" if "/v1/" in path else unsigned_jwt(86400 * 9, serial)
        fresh = {"access_token": access, "refresh_token": f"refresh-{serial}", "id_token": unsigned_jwt(86400)}
        return 200, fresh | {"expires_in": 28800, "scope": "user:inference user:profile"}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def send(self, status, body, kind="application/json"):
        data = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data if self.command != "HEAD" else b"")

    def read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            chunks.append(chunk)
        return b"".join(chunks)

    def do_CONNECT(self):
        """As a proxy it forwards nothing: with a certificate, it plays whichever host was asked for."""
        if not self.server.certificate:
            return self.send(403, {})
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.server.certificate)
        with suppress(OSError), context.wrap_socket(self.connection, server_side=True) as secured:
            type(self)(secured, self.client_address, self.server)
        return None

    def do_POST(self):
        api, path, body = self.server, self.path.partition("?")[0], self.read_body().decode(errors="replace")
        api.requests.append(Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, body))
        formats = {
            "/messages": api.anthropic,
            "/responses": api.responses,
            ":streamGenerateContent": api.gemini,
            "/chat/completions": api.chat,
        }
        respond = next((respond for ending, respond in formats.items() if path.endswith(ending)), None)
        if self.headers.get("Upgrade"):
            return self.send(426, {})
        if path.endswith("/oauth/token"):
            return self.send(*api.refresh(path, body))
        if path.endswith(":generateContent"):
            return self.send(200, {"candidates": [{"content": {"role": "model", "parts": [{"text": "{}"}]}}]})
        if not (respond and body):
            return self.send(404, {})
        if self.headers.get("Authorization", "").removeprefix("Bearer ") in api.expired_tokens:
            return self.send(401, {"type": "error", "error": {"type": "authentication_error", "message": "expired"}})
        answer = "DONE seen=" + ",".join(sorted(set(re.findall(r"MARK_[A-Za-z0-9]+", body))))
        events = respond(json.loads(body), answer)
        text = "".join((f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events)
        return self.send(200, text + ("data: [DONE]\n\n" if respond == api.chat else ""), "text/event-stream")

    do_GET = do_HEAD = do_POST
