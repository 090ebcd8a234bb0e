"""Scan, merge, re-rank and expand."""
