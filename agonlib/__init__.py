"""The machinery behind `agon.py`. docs/code.md is the map."""

import logging

__version__ = "0.2.0"

# On import it asks for an optional inference kernel that has no gradient, and that loading.py denies it.
logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
