"""Benchmarks: `scripts/bench [NAME...]`."""
