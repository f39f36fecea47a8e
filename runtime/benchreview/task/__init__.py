"""Tasks in BenchFlow's and Harbor's layouts."""

from benchreview.task.load import Level, Stage, Task, find_tasks, load_task

__all__ = ["Level", "Stage", "Task", "find_tasks", "load_task"]
