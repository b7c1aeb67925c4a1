"""One rank of test_distributed.py. It saves what each scenario gave."""

import pickle
import sys
import warnings
from pathlib import Path

import torch.distributed as dist

import torchlingam as tl

TABLES = {
    "random": tl.datasets.random_graph(30, 3000).data,
    "deep": tl.datasets.layered_graph(32).data,
}
KNOWN = tl.PriorKnowledge(forbidden_paths=[("x0", "x1"), ("x5", "x9")], sinks=["x2"])
FITS = {
    "direct": (tl.DirectLiNGAM(), "random", 1100),
    "direct, deep": (tl.DirectLiNGAM(), "deep", 2000),
    "default": (tl.AutoLiNGAM(), "random", 1100),
    "layered": (tl.LayeredLiNGAM(), "random", 1100),
    "a shard shorter than the columns": (tl.LayeredLiNGAM(prior_knowledge=KNOWN), "random", 4),
}
FAULTS = {
    "columns": lambda data: data.iloc[:, ::-1],
    "missing": lambda data: data.mask(data == data.iloc[2, 1]),
    "text": lambda data: data.assign(x3="a"),
    "empty": lambda data: data.iloc[:0],
}


def outcome(model, rows):
    try:
        model.fit(tl.Sharded(rows))
    except (ValueError, RuntimeError) as error:
        return f"{type(error).__name__}: {error}"
    return model.causal_order_, model.adjacency_matrix_, model.intercept_


def elements_sent(rows):
    sizes, originals = [], (dist.all_reduce, dist.all_gather)
    dist.all_reduce = lambda own, *rest: (sizes.append(own.numel()), originals[0](own, *rest))
    dist.all_gather = lambda out, own, *rest: (
        sizes.append(own.numel()),
        originals[1](out, own, *rest),
    )
    tl.LayeredLiNGAM().fit(tl.Sharded(rows))
    dist.all_reduce, dist.all_gather = originals
    return sum(sizes)


def main(folder):
    warnings.simplefilter("ignore")
    dist.init_process_group("gloo")
    rank, results = dist.get_rank(), {}
    for name, (model, table, cut) in FITS.items():
        results[name] = outcome(
            model, TABLES[table].iloc[cut:] if rank else TABLES[table].iloc[:cut]
        )
    own = tl.datasets.sample_6(seed=rank).data
    for name, spoil in FAULTS.items():
        results[name] = outcome(tl.DirectLiNGAM(), spoil(own) if rank else own)
    results["constant"] = outcome(tl.DirectLiNGAM(), own.assign(x2=1.0))
    results["refine"] = outcome(tl.DirectLiNGAM(refine=True), own)
    results["options"] = outcome(
        tl.LayeredLiNGAM() if rank else tl.LayeredLiNGAM(level=1e-300), own
    )
    results["sent"] = [
        elements_sent(tl.datasets.sample_6(rows, seed=rank).data) for rows in (20_000, 200_000)
    ]
    Path(folder, f"{rank}.pickle").write_bytes(pickle.dumps(results))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
