"""Find files, decode images, decide what changed, read query lists."""
