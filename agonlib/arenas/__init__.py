"""Generated tasks, one file each, with their own grader, probes and picture."""
