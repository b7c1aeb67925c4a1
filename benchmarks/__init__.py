"""Seeded benchmarks, side by side with the peers. Run `python -m benchmarks --help`."""
