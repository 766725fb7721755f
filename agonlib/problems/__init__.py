"""Users' files and hub data sets, turned into problems."""
