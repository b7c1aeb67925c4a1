"""Native kernels, registered as `torch.ops.torchlingam.*`.

The CPU and CUDA run their kernels. A device that has no kernel runs the op's plain-torch reference,
or borrows the CPU if the op is a chain of small serial steps.

A few higher functions branch on values, and use `native.register` only to keep that from `vmap` and
`torch.compile`. They have no kernel and are built of these ops, so each stays beside its body.
"""
