"""The work around the loop of train.py: starting a run, recording and showing its steps, and ending it."""
