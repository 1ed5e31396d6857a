"""Features, linear probes and their intervals."""
