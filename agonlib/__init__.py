"""The machinery behind `agon.py`, one job a module."""
