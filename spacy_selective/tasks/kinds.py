"""Every kind of task. A request gets the first that wants it."""

from ..core.header import Request
from .base import Task
from .label.staged import StagedTask
from .label.task import LabelTask
from .spans.task import SpanTask
from .tags.task import TagTask

TASKS: tuple[type[Task], ...] = (SpanTask, TagTask, StagedTask, LabelTask)


def task_for(request: Request) -> type[Task]:
    """Return the kind of task that `request` asks for."""
    return next(task for task in TASKS if task.wants(request))
