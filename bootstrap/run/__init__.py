"""A run from start to end: launch, supervise, recover, collect, and the record of it all."""
