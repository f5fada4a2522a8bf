"""The faults of scripts/chaos.py, and what each must leave intact."""
