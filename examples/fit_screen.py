"""A gene network from a knock-down screen's raw counts, held as a sparse matrix."""

from scipy.sparse import csr_array

import torchlingam as tl

screen = tl.datasets.random_screen(genes=200)
counts = csr_array(screen.data.to_numpy())

model = tl.AutoLiNGAM().fit(counts, groups=screen.groups, interventions=screen.interventions)

print(model.explanation_)
print(model.graph_.edges().nlargest(5, "strength"))
print(f"F1 {tl.metrics.f1(model.graph_, screen.graph):.2f}")
print(f"AUPR {tl.metrics.aupr(model.edge_probabilities_, screen.graph):.2f}")
