"""Searches for a causal order, as plain tensor functions."""
