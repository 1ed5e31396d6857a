"""A workspace's graph: planning, checking and running it."""
