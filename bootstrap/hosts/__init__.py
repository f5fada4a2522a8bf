"""Where tasks run: one small protocol, with pods and local processes behind it."""
