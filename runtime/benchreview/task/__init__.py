"""Tasks in BenchFlow's and Harbor's layouts."""

from benchreview.task.load import find_tasks, load_task
from benchreview.task.stage import Stage
from benchreview.task.task import Level, Task
