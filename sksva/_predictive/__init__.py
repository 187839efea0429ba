"""Predictive distributions, and their calibration on held-out rows."""
