"""The parts of benchmark.py. Each measures for some rounds, and gives rows of the table."""
