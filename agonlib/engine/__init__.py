"""The fast player: its decoder, its log-probabilities and its use of memory."""
