"""For those who write tasks: a scaffold, a check of a task, and a check of the machine."""
