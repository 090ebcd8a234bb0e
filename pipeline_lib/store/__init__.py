"""The index on disk: shards, catalogue and manifest."""
