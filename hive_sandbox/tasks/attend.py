"""The agent's REPL in a task's clone and conversation."""

import time
from collections.abc import Callable, Mapping

from hive_sandbox.launcher.prepare import Host
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.model import Settings
from hive_sandbox.tasks.model import Task
from hive_sandbox.tasks.orders import repl_request
from hive_sandbox.tasks.project import TaskProject
from hive_sandbox.tasks.start import resume_orders
from hive_sandbox.tasks.supervisor import Supervisor


def attend(
    project: TaskProject, name: str, variables: Mapping[str, str], run: Callable[[Request, Settings], int]
) -> Task:
    """`run` launches the REPL on the user's terminal. Then the check runs once, and the branch is updated."""
    project.store.get(name)
    folder = project.store.folder(name)
    with folder.hold() as task:
        orders = resume_orders(task, project.settings(task.job.flags), variables, project.env)
        request = repl_request(task, folder, orders)
        folder.stop_request.unlink(missing_ok=True)
        task = folder.save(task._replace(state="running", reason="", started=time.time(), step="work", check=""))
        return Supervisor(task, folder, orders, Host.of(project.env)).run(lambda: run(request, orders.settings))
