"""Native kernels, registered as `torch.ops.torchlingam.*`, each with a plain-torch reference.

The CPU and CUDA run their kernels. A device that has no kernel runs the reference.
"""
