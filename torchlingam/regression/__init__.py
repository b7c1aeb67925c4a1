"""Regressions, as plain tensor functions."""
