"""Data set readers, protocols and metrics."""
