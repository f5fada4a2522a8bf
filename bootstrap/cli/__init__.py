"""The commands and the terminal view. They call the public API, and hold no logic."""
