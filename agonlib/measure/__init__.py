"""What needs a model: evaluation, cross-play and the probes."""
