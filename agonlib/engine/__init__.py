"""What runs a model: the base, the players, decoders, log-probabilities and memory."""
