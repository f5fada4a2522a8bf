"""Drives the real command against a real cluster, for the tests, the benchmark and the faults."""
