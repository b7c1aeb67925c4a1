"""Native kernels, registered as `torch.ops.torchlingam.*`, each with a plain-torch reference.

The CPU runs the kernel. A device that has no kernel runs the reference.
"""
