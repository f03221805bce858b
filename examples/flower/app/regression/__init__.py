"""Federated averaging of a linear model, on simulated data."""
