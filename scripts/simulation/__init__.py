"""Drives the real controller on virtual time, against a model of a cluster in which things fail."""
