"""What a supervisor is handed, and the sandboxes that it asks for."""

import io
import os
import pickle
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from hive_sandbox.plan import names
from hive_sandbox.plan.request import Request, find_agent
from hive_sandbox.settings.model import Settings
from hive_sandbox.tasks.model import Task
from hive_sandbox.tasks.store import TaskFolder


class Orders(NamedTuple):
    """Fixed when the task is queued, so that switching branches meanwhile cannot change its settings."""

    settings: Settings
    variables: Mapping[str, str]
    """From `--env`. Because of these, orders are never stored."""
    is_picked_up: bool = False
    """Whether the agent was cut short on this same instruction."""

    def packed(self) -> bytes:
        buffer = io.BytesIO()
        pickler = pickle.Pickler(buffer)
        pickler.dispatch_table = {MappingProxyType: lambda table: (dict, (dict(table),))}
        pickler.dump(self)
        return buffer.getvalue()


def task_request(task: Task, folder: TaskFolder) -> Request:
    """What every sandbox of a task has in common. It carries no credential."""
    return Request(
        task.job.agent,
        folder.clone,
        clone_of=task.project,
        credentials=False,
        allow_root=task.job.allow_root,
        labels={names.TASK_LABEL: task.name},
    )


def personal_request(task: Task, folder: TaskFolder, orders: Orders) -> Request:
    return task_request(task, folder)._replace(
        credentials=True, env=orders.variables, ssh_agent=task.job.ssh_agent, sessions=folder.sessions
    )


def agent_request(task: Task, folder: TaskFolder, orders: Orders) -> Request:
    """The unattended run of the task's newest instruction."""
    job, agent = task.job, find_agent(task.job.agent, orders.settings)
    request = personal_request(task, folder, orders)._replace(args=job.args, model=job.model)
    if job.prompt is None:
        return request._replace(command=task.instruction)
    resume = bool(agent.resume_headless) and has_conversation(folder)
    return request._replace(prompt=task.instruction, events=bool(agent.events), resume=resume)


def repl_request(task: Task, folder: TaskFolder, orders: Orders) -> Request:
    request = personal_request(task, folder, orders)._replace(model=task.job.model, terminal=True)
    resume = bool(find_agent(task.job.agent, orders.settings).resume) and has_conversation(folder)
    return request._replace(resume=resume)


def has_conversation(folder: TaskFolder) -> bool:
    return any(files for _, _, files in os.walk(folder.sessions))
