"""Turns the JSON lines of each agent's CLI into readable text, and picks out what the run used."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hive_sandbox.agents.model import Document, text_at, value_at
from hive_sandbox.tasks.model import Task

MAX_LINE_BYTES = 8 << 20
TOOL_SUBJECTS = ("command", "cmd", "file_path", "path", "dir_path", "pattern", "query", "url", "description")


class Usage(NamedTuple):
    input_tokens: float | None = None
    output_tokens: float | None = None
    cost: float | None = None
    is_total: bool = False
    """Whether it covers the earlier runs of the conversation too."""

    def added_to(self, task: Task) -> Task:
        def total(before: float | None, now: float | None) -> Any:
            if before is None or now is None:
                return before if now is None else now
            return now if self.is_total and now >= before else before + now

        return task._replace(**{key: total(getattr(task, key), getattr(self, key)) for key in self._fields[:3]})


class Fragment(str):
    """Part of a message, which the next fragment continues."""


Piece = str | Usage


def claude(event: Document) -> Iterator[Piece]:
    for block in _tables(value_at(event, "message", "content")):
        if block.get("type") == "tool_use":
            yield _call(text_at(block, "name"), block.get("input"))
        elif block.get("type") == "tool_result":
            parts = (text_at(part, "text") for part in _tables(block.get("content")))
            yield _output(text_at(block, "content") or "\n".join(parts))
        elif event["type"] == "assistant":
            yield text_at(block, "text")
    if event["type"] == "system" and event.get("subtype") == "api_retry":
        yield f"retrying after an API error: {text_at(event, 'error')}"
    if event["type"] == "result":
        if event.get("is_error"):
            yield f"error: {text_at(event, 'result') or text_at(event, 'subtype')}"
        models = event.get("modelUsage")
        rows = _tables(list(models.values()) if isinstance(models, dict) else None)
        inputs = _sum(rows, "inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
        yield Usage(inputs, _sum(rows, "outputTokens"), _sum([event], "total_cost_usd"), is_total=True)


def codex(event: Document) -> Iterator[Piece]:
    match event["type"], text_at(event, "item", "type"):
        case "item.started", "command_execution":
            yield _call("shell", event["item"])
        case "item.started", "mcp_tool_call":
            yield _call(text_at(event, "item", "tool"), event["item"].get("arguments"))
        case "item.completed", "command_execution":
            yield _output(text_at(event, "item", "aggregated_output"))
        case "item.completed", "file_change":
            yield from (_call(text_at(change, "kind"), change) for change in _tables(event["item"].get("changes")))
        case "item.completed", "web_search":
            yield _call("search", event["item"])
        case "item.completed", "agent_message" | "error":
            yield text_at(event, "item", "text") or text_at(event, "item", "message")
        case "error" | "turn.failed", _:
            yield f"error: {text_at(event, 'message') or text_at(event, 'error', 'message')}"
        case "turn.completed", _:
            usage = _tables([event.get("usage")])
            yield Usage(_sum(usage, "input_tokens"), _sum(usage, "output_tokens"), is_total=True)


def gemini(event: Document) -> Iterator[Piece]:
    match event["type"]:
        case "message" if event.get("role") == "assistant":
            yield Fragment(text_at(event, "content"))
        case "tool_use":
            yield _call(text_at(event, "tool_name"), event.get("parameters"))
        case "tool_result":
            yield _output(text_at(event, "output") or text_at(event, "error", "message"))
        case "error" | "result" as kind:
            if message := text_at(event, "message") or text_at(event, "error", "message"):
                yield f"error: {message}"
            if kind == "result":
                stats = _tables([event.get("stats")])
                yield Usage(_sum(stats, "input_tokens"), _sum(stats, "output_tokens"))


def copilot(event: Document) -> Iterator[Piece]:
    match event["type"]:
        case "assistant.message":
            yield text_at(event, "data", "content")
        case "tool.execution_start":
            yield _call(text_at(event, "data", "toolName"), value_at(event, "data", "arguments"))
        case "tool.execution_complete":
            yield _output(text_at(event, "data", "result", "content") or text_at(event, "data", "error", "message"))
        case "session.error":
            yield f"error: {text_at(event, 'data', 'message')}"


READERS: dict[str, Callable[[Document], Iterator[Piece]]] = {
    reader.__name__: reader for reader in (claude, codex, gemini, copilot)
}


class Transcript:
    """Whatever is not an event passes through as it is."""

    def __init__(self, agent: str, sink: Callable[[bytes], object]) -> None:
        self.usage = Usage()
        self._read, self._sink = READERS[agent], sink
        self._line = bytearray()
        self._in_fragment = False

    def feed(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._line += end
            self._take_line(b"\n")
        self._line += rest
        if len(self._line) > MAX_LINE_BYTES:
            self._take_line(b"")

    def finish(self) -> None:
        if self._line:
            self._take_line(b"\n")

    def _take_line(self, ending: bytes) -> None:
        line, self._line = bytes(self._line), bytearray()
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            event = None
        if not (isinstance(event, dict) and text_at(event, "type")):
            return self._write(line + ending, is_fragment=False)
        for piece in self._read(event):
            if isinstance(piece, Usage):
                self.usage = piece
            elif piece:
                is_fragment = isinstance(piece, Fragment)
                self._write((piece if is_fragment else piece + "\n").encode(errors="replace"), is_fragment=is_fragment)
        return None

    def _write(self, data: bytes, *, is_fragment: bool) -> None:
        self._sink(b"\n" + data if self._in_fragment and not is_fragment else data)
        self._in_fragment = is_fragment


def _call(tool: str, arguments: Any) -> str:
    return f"> {tool} {next(filter(None, (text_at(arguments, key) for key in TOOL_SUBJECTS)), '')}".rstrip()


def _output(text: str) -> str:
    """Cut only at line ends, so that no secret is cut in two and slips past the mask."""
    lines = text.rstrip().splitlines()
    if len(lines) > 40:
        lines[20:-19] = [f"[{len(lines) - 39} more lines]"]
    return "\n".join(f"    {line}" for line in lines)


def _tables(value: Any) -> list[Document]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _sum(tables: list[Document], *keys: str) -> float | None:
    values = (table.get(key) for table in tables for key in keys)
    numbers = [value for value in values if isinstance(value, int | float) and 0 <= value < 1e15]
    return sum(numbers) if numbers else None
