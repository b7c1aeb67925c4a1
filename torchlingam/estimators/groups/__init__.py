"""The named methods for a list of tables that share a graph."""
