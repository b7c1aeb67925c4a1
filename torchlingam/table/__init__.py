"""From what users pass to checked tensors: the one input gate."""
