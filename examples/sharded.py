"""Fit rows that are spread over processes: torchrun --nproc-per-node 2 examples/sharded.py"""

import os

import torch
import torch.distributed as dist

import torchlingam as tl

if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
else:
    device = torch.device("cpu")
    dist.init_process_group("gloo")

rank = dist.get_rank()
rows = tl.datasets.sample_6(rows=1000 * (rank + 1), seed=rank).data
model = tl.DirectLiNGAM(device=device).fit(tl.Sharded(rows))
if rank == 0:
    print(model.graph_.edges())
dist.destroy_process_group()
