"""Reads a TFJob file of any dialect into a Draft. Nothing in it is passed over in silence."""

from bootstrap.plan.tfjob.job import read_tfjob

__all__ = ["read_tfjob"]
