"""Benchmarks. `make bench` runs them all, and `make detection` measures how well races find planted bugs."""
