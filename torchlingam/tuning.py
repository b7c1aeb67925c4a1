"""The thresholds that change the default's graph, each with the benchmark that shows its worth.

`python -m benchmarks ablation` switches each rule off in turn.
"""

from dataclasses import dataclass


@dataclass
class Tuning:
    # An edge of the default is `directed` from this chance of pointing forward.
    least_directed: float = 0.9
    # `dependent_rows`: the most that an edge's chance can be, where such rows put it in doubt.
    most_doubtful: float = 0.8
    # `lone_pairs`: for the named methods, and to end a search, a direction is clear if every graph
    # that turns it is this much less likely, in log likelihood.
    line_margin: float = 5.0
    flexible_margin: float = 7.5

    # `mechanisms`: in log likelihood a cell, what a quick test and then a fit must show before
    # curves are used. Hidden causes and errors of measurement stay under these.
    least_dependence: float = 0.002
    least_misfit: float = 0.005
    # A misfit in one corner is not thinned out over more variables than this.
    corner: int = 20
    # A residual is a spike, which needs no curve, if half of it lies within this share of its mean
    # deviation of one value. A Gaussian has 0.85.
    spike_share: float = 0.15

    # `mechanisms`: a wrong model leaves traces that other variables can explain. So an edge must
    # gain this share of the misfit around it, up to a partial correlation of 0.28.
    floor_share: float = 0.25
    most_floor: float = 0.04
    # Times the residual's spread and rows ** -0.2. Silverman's 1.06 is too wide for sharp noise.
    bandwidth: float = 0.7
    # `real_graphs`: Johnson's scales can follow more, so they must win by this much a cell.
    johnson_handicap: float = 0.01
    # A hidden scale is sure if three quarters of the pairs have this correlation between the sizes
    # of their residuals.
    shared_scale: float = 0.1
    # From so many rows on, a spread may also level off.
    levelling_rows: float = 2000

    # `mechanisms`, `real_arrows`: the most random restarts, where much of the graph is in doubt.
    line_restarts: int = 40
    flexible_restarts: int = 12
    # All of them are tried once this share of the variables have an edge in doubt.
    doubtful_share: float = 1 / 3
    # A sweep ends after this many steps in a row that only add edges.
    patience: int = 3
    # `deep_graphs`: where the others explain a variable to within this share of its variance, the
    # search starts from the dense layered order.
    deep_share: float = 1e-6

    # `false_edges`: in standard deviations of a correlation, the step that one row may make before
    # Poisson's law replaces Gauss's.
    most_jump: float = 1.0
    # `ablation`: the share of its shortfall in rows that a column with many gaps pays for.
    gap_floor: float = 1.0

    # `hidden_and_loops`: two residuals' nine squared z-scores pass this by chance once in 200.
    suspect_dependence: float = 24
    # Beside an edge's, in log likelihood. A hidden link also saves its pair's z-scores.
    loop_price: float = 5
    link_price: float = 16
    # Where a graph with no factor leaves this much dependence a cell, they must beat curves too.
    masked: float = 0.006
    # Loops are preferred to curves if they leave at most this share of the dependence.
    left_by_loops: float = 0.2
    # And they are tried only where curves gain no more than this, in log likelihood a cell.
    most_loop_misfit: float = 0.04
    # `mechanisms`: on fewer rows, the dependence that a false loop leaves does not show.
    least_loop_rows: float = 900
    # Draws of factors leave the residuals a little dependent, so links then cost this much more.
    caution_with_factors: float = 4
    # Links are tried where curves gain under this many times `least_misfit`. A link can hide any
    # curve, so it is believed only if it saves this many edges.
    weak_rival: float = 1.8
    saved_edges: float = 1.75

    # `hidden_and_loops`: edges under this partial correlation may stand in for a factor.
    weak_edge: float = 0.25
    # `local_factors`: and those under this, for a factor that moves only a few variables.
    knotted_edge: float = 0.45
    # `factors_and_rows`: how many variables are tried, each round, as stand-ins for a factor.
    exchanges: int = 3
    # `few_variables`: the share of what the noises' shapes gain that counts in the contest. Curves
    # and loops give shapes too, so with all of it they pass for factors.
    shape_share: float = 0.2
    # `few_variables`: another ending of the search counts for 1 / e of the best, if it costs more
    # by the penalties of so many edges.
    rival_edges: float = 9
    # No few edges can pass for a factor that enters so many equations.
    sure_breadth: float = 20
    # One that enters fewer stands in for a loop or a hidden link, and is left to those, unless it
    # saves more edges than one of those could.
    least_breadth: float = 4
    most_local_edges: float = 12
    # `trials`: a level's noise is not added, so factors need this many variables for each such one.
    variables_per_discrete: float = 4
    # Among fewer, one factor and a tangle of curves fit alike, and brevity would erase the edges.
    least_curved_variables: float = 12
    # `factors_and_rows`: draws of factors that are not Gaussian, such as batches, leave faint
    # curves between all that they move. So beside factors, curves are sought in about so many rows.
    factor_curve_rows: int = 2500
    # Dozens of rough searches come before the last. They read this many rows where levels make a
    # row costly, and else twice as many. It was set for time alone.
    rough_factor_rows: int = 2500

    # `noisy_causes`: in edges, the price of a variable's error of measurement. Any error can bring
    # one weight to zero. An edge turns into a stand-in as they explain these shares of it.
    error_price: float = 1.5
    error_shares: tuple[float, float] = (0.2, 0.7)
    # `regular_graphs`: and of each other weight that errors move far. Some of many land on zero.
    moved_price: float = 0.2

    # `network_accuracy`: in log likelihood a row, the price of an edge, and the margin that gives
    # its direction odds of e. Networks' scores are no finer, however many rows there are.
    network_price: float = 0.025
    network_margin: float = 0.012
    # On fewer rows than these, the scores' sampling error is the larger.
    network_rows: int = 2000
    # A sum of curves misfits if its residuals' skew has this correlation with a parent, or if the
    # product of two parents explains this share of them.
    following_skew: float = 0.06
    interaction: float = 0.02
    # Of a score, the part that is a plain Gaussian's. Of two fits alike, it favours simple noise.
    plain_noise: float = 0.35

    # `screens`: in log odds, the least that a cause's knock-out must show, the most that it adds
    # to an edge's gain, and the lead over the other direction that gives odds of e.
    least_shift: float = 2.0
    most_shift: float = 6.0
    shift_scale: float = 1.5
    # More cells than this make no fainter edge believable.
    screen_rows: float = 4000

    # `series_accuracy`: beside a series that its past explains this well, a parent often gains only
    # together with its own last value, so more searches start from a full graph.
    persistent: float = 0.9
    # `dependent_rows`: those tests have less power than a search's, so an edge with this share of
    # its penalty is kept, as undecided.
    kept_share: float = 2 / 3


@dataclass(frozen=True)
class ArrowWeights:
    """Of `search/arrows.py`. `python -m benchmarks arrow_weights --data DIR` fits them again."""

    # Where the model holds; from simulations.
    margin: float = 2.07
    # Where it does not; from public tables. The margin for a row; and the cause's sum of absolute
    # correlations, multiple R² and log kurtosis, each less the effect's.
    signs: tuple[float, ...] = (0.38, -0.53, -0.06, -0.50)
    # Which of the two it is. The shares of tied columns, of few-valued ones, and of those in a
    # flexible fit; the residuals' skew and mean that follow a parent; and the margin's share of the
    # gain.
    symptoms: tuple[float, ...] = (6.5, 6.7, 4.6, 30.9, 26.1, -5.9)
    intercept: float = -3.4
    # `stand_in_weights`: the log odds that an edge stands in for a missed hidden cause.
    stand_in: tuple[float, ...] = (-5.84, 1.82, 2.13, -2.15)
    # Under this chance of a misfit, the signs are not measured.
    least_chance: float = 0.03


TUNING, ARROW_WEIGHTS = Tuning(), ArrowWeights()
