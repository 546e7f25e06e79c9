"""One model for each series."""
