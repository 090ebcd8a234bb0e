"""The colour paper's scaling experiment: random vectors in real shards, scanned from the disk."""
