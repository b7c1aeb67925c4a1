"""Runs the resamples through joblib, in blocks that do not depend on the number of workers."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
from joblib import Parallel, delayed

from torchlingam.analysis.bootstrap_result import BootstrapResult
from torchlingam.analysis.resamples import Resample, ResamplePlan
from torchlingam.edges import Indices
from torchlingam.errors import DataError, PriorKnowledgeError
from torchlingam.table.assumptions import silenced, warn
from torchlingam.variables import Variables

Source = TypeVar("Source")
Outcome = Resample | list[Resample] | str  # a fit, one for each group, or why it failed
Fit = Callable[[Source, Indices], Sequence[Outcome]]

_IMPORTING_PROCESS = os.getpid()


def run_bootstrap(
    fit: Fit[Source],
    source: Source,
    plans: Sequence[ResamplePlan],
    at_once: int,
    n_jobs: int | None,
    on_step: Callable[[int], object],
) -> list[BootstrapResult]:
    """There is a plan and a result for each group. `fit` gets their row numbers side by side."""
    plan = plans[0]
    blocks = (range(plan.count)[start : start + at_once] for start in range(0, plan.count, at_once))
    jobs = (delayed(_fit_block)(fit, source, plans, block) for block in blocks)
    outcomes: list[Outcome] = []
    for block in _workers(n_jobs)(jobs):
        outcomes += block
        on_step(len(block))

    fits = {number: own for number, own in enumerate(outcomes) if not isinstance(own, str)}
    failures = [own for own in outcomes if isinstance(own, str)]
    if not fits:
        raise DataError(f"Every resample failed. The first: {failures[0]}")
    if failures:
        warn(
            f"{len(failures):,} of {plan.count:,} resamples failed, and shares are of the others. "
            f"The first: {failures[0]}"
        )
    names = Variables(plan.labels).names
    by_group = {k: [own] if isinstance(own, Resample) else own for k, own in fits.items()}
    return [
        BootstrapResult(names, own, {k: each[group] for k, each in by_group.items()}, failures)
        for group, own in enumerate(plans)
    ]


def one_by_one(fit: Callable[[Indices], Outcome], draws: Indices) -> list[Outcome]:
    """For (resamples, rows) row numbers, each fit or the reason that it failed."""
    outcomes: list[Outcome] = []
    for rows in draws:
        try:
            with silenced():
                outcomes.append(fit(rows))
        except (DataError, PriorKnowledgeError) as error:
            outcomes.append(str(error))
    return outcomes


def _workers(n_jobs: int | None) -> Parallel:
    try:
        return Parallel(n_jobs, return_as="generator")
    except ValueError:  # the multiprocessing and Ray backends only return all results at the end
        return Parallel(n_jobs)


def _fit_block(
    fit: Fit[Source], source: Source, plans: Sequence[ResamplePlan], block: range
) -> Sequence[Outcome]:
    if os.getpid() != _IMPORTING_PROCESS:
        torch.set_num_threads(1)  # after a fork, OpenMP would wait for threads that are gone
    return fit(source, np.block([[plan.draw(number) for plan in plans] for number in block]))
