"""Each interface, timed beside its peer. `python -m benchmarks --help` says how to run them."""
