"""A run as a stored state machine. `reconcile` decides, and `controller` is the loop around it."""
