"""What a run leaves for its user: the record, the run folder, and what its logs say."""
