"""The `torchlingam` command."""
