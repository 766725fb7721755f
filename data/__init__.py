"""The scripts that make the shipped models and try settings on them."""
