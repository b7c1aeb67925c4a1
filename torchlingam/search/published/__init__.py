"""The searches of the named methods."""
