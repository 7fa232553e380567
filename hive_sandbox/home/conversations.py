"""Conversations, kept per agent and project."""

import re
from pathlib import Path

from hive_sandbox.agents.model import Agent
from hive_sandbox.plan.mounts import HOME, Mount
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.folders import Folders, project_key


def conversation_mounts(request: Request, agent: Agent, folders: Folders) -> list[Mount]:
    kept = _kept_in(request, folders)
    return [Mount("read-write", kept / path.replace("/", "_").lstrip("."), f"{HOME}/{path}") for path in agent.sessions]


def newest_conversation(request: Request, agent: Agent, folders: Folders) -> str:
    """Its id, for an agent whose row says where to look, or ""."""
    files = _kept_in(request, folders).glob(f"*/{agent.conversation_files}") if agent.conversation_files else ()
    # A sandbox chose these names, and one of them becomes an argument.
    named_by_id = [path for path in files if re.fullmatch(r"\w[\w-]{35}", path.stem)]
    return max(named_by_id, key=lambda path: path.lstat().st_mtime).stem if named_by_id else ""


def _kept_in(request: Request, folders: Folders) -> Path:
    return request.sessions or folders.agent_state(request.agent) / "sessions" / project_key(request.project)
