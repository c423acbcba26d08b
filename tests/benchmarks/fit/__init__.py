"""Fit the model to the measured series."""
