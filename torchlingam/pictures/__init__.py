"""Drawings and charts, from plain descriptions of what to show."""
