"""The helpers that lingam's tutorials import, as thin calls into the library."""

from torchlingam.graph.knowledge import make_prior_knowledge
from torchlingam.utils.dot import make_dot, make_dot_for_nan_probability_matrix, make_dot_highlight
from torchlingam.utils.effect_curves import visualize_nonlinear_causal_effect
from torchlingam.utils.matrices import (
    calculate_distance_from_root_nodes,
    calculate_total_effect,
    find_all_paths,
    get_common_edge_probabilities,
    get_exo_variables,
    get_sink_variables,
)
from torchlingam.utils.mggd import MGGD, MGGDEstimator
from torchlingam.utils.printing import (
    print_causal_directions,
    print_common_edge_directions,
    print_dagc,
)
from torchlingam.utils.statistics import (
    evaluate_model_fit,
    extract_ancestors,
    f_correlation,
    predict_adaptive_lasso,
    remove_effect,
)

__all__ = [
    "MGGD",
    "MGGDEstimator",
    "calculate_distance_from_root_nodes",
    "calculate_total_effect",
    "evaluate_model_fit",
    "extract_ancestors",
    "f_correlation",
    "find_all_paths",
    "get_common_edge_probabilities",
    "get_exo_variables",
    "get_sink_variables",
    "make_dot",
    "make_dot_for_nan_probability_matrix",
    "make_dot_highlight",
    "make_prior_knowledge",
    "predict_adaptive_lasso",
    "print_causal_directions",
    "print_common_edge_directions",
    "print_dagc",
    "remove_effect",
    "visualize_nonlinear_causal_effect",
]
