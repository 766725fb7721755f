"""Jobs on a game or a saved run: scores, probes, predictions and export."""
