"""The default's second stage: the search again, with curves, spreads and warped scales."""

from copy import copy
from dataclasses import replace

from torchlingam.dag import Mask
from torchlingam.edges import Indices
from torchlingam.errors import listing
from torchlingam.estimators.default.hidden import hidden_parts
from torchlingam.estimators.default.lines import MOST_BENDING, Candidate, LinearStage
from torchlingam.estimators.default.selection import is_rough, on_graph_of, rows_read, structure_of
from torchlingam.likelihoods.sample import Sample
from torchlingam.search.factor_search import best_factors, under_curves
from torchlingam.search.factor_signs import may_have_factors
from torchlingam.search.flexible import Choice, FlexibleProblem, Misfit
from torchlingam.search.misfit import dependence, likeliest_to_bend
from torchlingam.search.rivals import Rival
from torchlingam.search.structure import Structure
from torchlingam.table.device import check_memory
from torchlingam.tuning import TUNING

# Three scales' features, spreads and targets, with their temporaries.
_BYTES_PER_CELL = 8 * 11 * 6
# Restarts are fewer on a larger table, where a search seldom ends far from the best.
_RESTART_VARIABLES, _RESTART_ROWS = 240, 5000


class CurvedStage:
    """With `screen`, or among very many, only the likeliest variables may act through curves.

    What a `pilot` with the same numbering has measured and chosen is not sought again.
    """

    def __init__(
        self, lines: LinearStage, screen: bool, pilot: tuple[Misfit, Choice] | None = None
    ) -> None:
        self.lines, table = lines, lines.problem.table
        self.rows, variables = min(rows_read(table), table.rows), len(table.names)
        self.screen = screen or variables > MOST_BENDING
        need = self.rows * (_BYTES_PER_CELL * min(variables, MOST_BENDING) + 80 * variables)
        check_memory(need, table.columns.device, f"A flexible fit of {variables:,} variables")
        self.sample = table.sample(self.rows, lines.problem.columns.tolist())
        self.flexible = self._flexible(lines.best).or_shifted(lines.best.found.order)
        self.sample = replace(self.sample, shifts=self.flexible.sample.shifts)
        self.misfit, self.flexible.choice = pilot or (self.flexible.misfit(lines.best.found), None)

    @property
    def gain(self) -> float:
        """Over lines, for each cell."""
        return self._per_cell(self.flexible, self.misfit)

    def _per_cell(self, flexible: FlexibleProblem, misfit: Misfit) -> float:
        screened, lines = flexible.screened, self.lines
        cells = lines.cells if screened is None else max(screened.sum(), lines.corner)
        return float(misfit.gains.sum() / cells / lines.showing)

    def told(self, chosen: bool) -> str:
        gain, flexible = f"{self.misfit.gains.sum():.2g} a row in log likelihood", self.flexible
        richer = "curves and changing spreads"
        if self.sample.groups is not None:
            richer = "curves, changing spreads and each group's own slopes"
        if not chosen:
            return f"Fitted linear mechanisms: {richer} would gain only {gain}."
        if self.lines.coarse and flexible.special:
            problem, taken = self.lines.problem, dict[str, list[str]]()
            for variable in sorted(flexible.special, key=problem.columns.__getitem__):
                name = problem.table.names[problem.columns[variable]]
                taken.setdefault(flexible.special[variable].told, []).append(name)
            how = "; and ".join(f"{listing(names)} {told}" for told, names in taken.items())
            return f"Fitted flexible mechanisms, with {how}."
        note = f"Fitted flexible mechanisms: {richer} gain {gain} over straight lines."
        if self.gain <= TUNING.least_misfit and (self.lines.misled or self.lines.warped):
            note = f"Fitted flexible mechanisms: {richer} fit better in another order or scale."
        if flexible.screened is not None:
            note += f" Of so many variables, only {flexible.screened.sum():,} could act by curves."
        return note

    def structure(self, thorough: bool, may_keep_lines: bool) -> Structure:
        """With groups, the edges are those of the lines if it `may_keep_lines` and neither fits."""
        (variables, rows), stage = self.sample.columns.shape, self.lines
        work = _RESTART_VARIABLES * min(_RESTART_ROWS / rows, 1) / variables
        restarts = min(int(work), TUNING.flexible_restarts) * (thorough and not stage.given)
        lines, curves = self._best(restarts)
        # Among few variables only lines take factors, and groups' own slopes look like them.
        plain = not stage.coarse and (self.sample.groups is None or bool(self.sample.set_in))
        untried = stage.cut_short and stage.allowed.factors
        untried &= variables >= TUNING.least_curved_variables or (may_keep_lines and plain)
        rival = stage.factored if stage.rivals else lines
        rivals = stage.rivals
        if untried and may_have_factors(*curves[:2]):
            rival, rivals = self._factored(curves.found.order)
            won, unbent = self._beside(rival, restarts) if rival.factors else (None, False)
            if may_keep_lines and unbent and not (stage.coarse or stage.misled):
                note = "Fitted linear mechanisms: beside hidden factors, curves would gain little."
                return stage.structure(note, factored=True)
            lines, curves = won or (lines, curves)
        problem, note = copy(stage.problem), self.told(chosen=True)
        problem.rows, problem.sample = self.rows, self.sample
        if curves.factors:
            problem.sample = curves.factors.drawn_for(self.sample)
        if self.sample.shifts is not None:
            note += " Each group's means act as offsets of measurement, which curves do not read."
        parts, back = stage.given_parts(), problem.columns.argsort()
        hidden = hidden_parts(lines.search, curves.factors, *parts, back)
        if rivals and rival.factors and not curves.factors:
            rivals = [*rivals, Rival(rival.found.keys(), 1)]
        curved = structure_of(problem, curves.search, curves.found, note, hidden, rivals)
        grouped = self.sample.groups is not None and not (stage.given or hidden)
        if may_keep_lines and grouped and is_rough(curved):
            straight = structure_of(stage.problem, *lines[:2], note, None)
            if is_rough(straight):  # lines that miss their own misfit are sure of false edges
                return on_graph_of(straight, curved)
        return curved

    def _factored(self, order: Indices) -> tuple[Candidate, list[Rival]]:
        """Lines with any factors. They are on the curves' scale if they fit there."""
        stage = self.lines
        search = self.flexible.chosen_lines() if stage.wide or stage.warped else None
        factors, rivals = best_factors(search, search.best(order)) if search else (None, [])
        if factors:
            warped = Candidate.of(factors)
            left = dependence(*warped[:2], self.sample) / stage.cells / stage.showing
            if left <= TUNING.least_dependence:
                return warped, rivals
        return stage.factored, stage.rivals

    def _beside(
        self, lines: Candidate, restarts: int
    ) -> tuple[tuple[Candidate, Candidate] | None, bool]:
        """As `_best`, if the factors of these lines hold; and whether plain lines then suffice."""
        assert lines.factors is not None
        flexible, warped = self._flexible(lines), lines.search.family.warped
        if warped and self.flexible.choice:  # given factors, no two scales' gains compare
            flexible.scales = [self.flexible.choice.scale]
        misfit = flexible.misfit(lines.found)
        curves = self._curves(flexible, misfit, lines, restarts)
        # Skewed noise beside a factor bends every line, until the factor is taken out. A spare
        # factor hides true curves too, but only those make edges needless.
        unbent = not warped and self._per_cell(flexible, misfit) <= TUNING.least_misfit
        unbent &= len((curves or lines).found.child) >= len(lines.found.child)
        if curves and warped:  # the edges' weights are slopes on the plain scale
            plain = self._on(lines.factors.drawn_for(self.sample)).search(None)
            lines = lines._replace(search=plain)
        return curves and (lines, curves), unbent

    def _best(self, restarts: int) -> tuple[Candidate, Candidate]:
        """The lines that it starts from, and the curves."""
        stage, lines = self.lines, self.lines.best
        curves = self._curves(self.flexible, self.misfit, lines, restarts)
        if curves is None and stage.given:
            return lines, Candidate(*self.flexible.best(lines.found, self.misfit, 0), lines.factors)
        if curves is None:  # they say all that the factors did
            flexible, found = self._flexible(stage.plain), stage.plain.found
            return stage.plain, Candidate(*flexible.best(found, flexible.misfit(found), restarts))
        return lines, curves

    def _flexible(self, lines: Candidate) -> FlexibleProblem:
        sample = lines.factors.drawn_for(self.sample) if lines.factors else self.sample
        screened = likeliest_to_bend(*lines[:2], MOST_BENDING) if self.screen else None
        flexible = self._on(sample, screened)
        return flexible.on_fewer(TUNING.factor_curve_rows) if lines.factors else flexible

    def _on(self, sample: Sample, screened: Mask | None = None) -> FlexibleProblem:
        problem = self.lines.problem
        return FlexibleProblem(sample, problem.constraints, problem.floors, screened)

    def _curves(
        self, flexible: FlexibleProblem, misfit: Misfit, lines: Candidate, restarts: int
    ) -> Candidate | None:
        """None if the lines have factors, and those lose to curves alone."""
        search, found = flexible.best(lines.found, misfit, 0 if lines.factors else restarts)
        if lines.factors is None:
            return Candidate(search, found)
        factors = under_curves(search, found, lines.factors.count, self.lines.problem.floors)
        if factors is None:
            return None
        return Candidate(factors.search, factors.search.best(factors.found, restarts), factors)
