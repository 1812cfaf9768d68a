"""Measures the server beside nginx. `tests/bench/run --help` says how to use it."""
