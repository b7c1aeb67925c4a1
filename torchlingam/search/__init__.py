"""The searches for a graph, as functions of tensors."""
