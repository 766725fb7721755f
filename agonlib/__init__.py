"""The machinery behind `agon.py`, one job a module."""

import logging

# On import it asks for an optional inference kernel that has no gradient, and that we switch off anyway.
logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
