"""Tasks in BenchFlow's and Harbor's layouts."""

from benchreview.task.load import Level, Task, find_tasks, load_task

__all__ = ["Level", "Task", "find_tasks", "load_task"]
