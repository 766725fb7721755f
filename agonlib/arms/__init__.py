"""Everything beyond the paper, one file an arm."""
