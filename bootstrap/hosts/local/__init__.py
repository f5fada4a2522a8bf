"""Tasks as processes on this machine, for --local."""
