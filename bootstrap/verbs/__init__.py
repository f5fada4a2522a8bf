"""One module for each thing that a user can do with a run. Start reading at `up`."""
