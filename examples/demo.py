"""Find the seven edges of a built-in sample, and print them beside their true weights."""

import torchlingam as tl

sample = tl.datasets.sample_6()
model = tl.AutoLiNGAM().fit(sample.data)

found = model.graph_.edges()[["cause", "effect", "weight"]]
truth = sample.graph.edges()[["cause", "effect", "weight"]]
print(found.merge(truth, "outer", ["cause", "effect"], suffixes=("", "_true")).round(3))
