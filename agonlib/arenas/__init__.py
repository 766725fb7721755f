"""Generated tasks. Each file has `splits()` and `task(splits)`, and its name is what --data takes."""
