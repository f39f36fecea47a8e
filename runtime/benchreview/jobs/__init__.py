"""Jobs of many trials: planning and running one, and the commands that work on a finished one."""
