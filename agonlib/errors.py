"""A user's mistake: one line with the cause and the cure, exit status 2, no traceback."""


class UserError(Exception):
    """Its message names the cause and the cure, on one line."""
