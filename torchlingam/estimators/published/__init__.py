"""The named methods for one table."""
