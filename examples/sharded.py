"""Fit rows that are spread over processes: torchrun --nproc-per-node 2 examples/sharded.py"""

import torch.distributed as dist

import torchlingam as tl

dist.init_process_group("gloo")  # "nccl", with device=f"cuda:{local_rank}" below, for GPUs
rank = dist.get_rank()
own_rows = tl.datasets.sample_6(rows=1000 * (rank + 1), seed=rank).data
model = tl.DirectLiNGAM().fit(tl.Sharded(own_rows))
if rank == 0:
    print(model.graph_.edges())
dist.destroy_process_group()
