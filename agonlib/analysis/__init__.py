"""What needs only files, and no torch: statistics, tables, plots and the report."""
