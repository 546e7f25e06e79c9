"""Fitting, updating and predicting."""
