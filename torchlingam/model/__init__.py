"""The fitted equations, as a model that can be asked "what if"."""
