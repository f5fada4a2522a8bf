"""What stands around a run: checks before it, views of it, and what is made from it."""
