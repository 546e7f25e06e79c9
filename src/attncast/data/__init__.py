"""From a tidy table to arrays: the grid, seasons, splits, windows and scaling statistics."""
