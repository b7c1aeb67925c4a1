"""The bootstrap and the diagnostics, on real data."""

from functools import partial

import pandas as pd

import torchlingam as tl
from benchmarks import real
from benchmarks.direct import lingam
from benchmarks.measure import extra_bytes, timed
from torchlingam import datasets

_PEER_RESAMPLES = 30


def resample(count: int, sample: datasets.Dataset) -> tl.BootstrapResult:
    return tl.DirectLiNGAM(progress=False).bootstrap(sample.data, count)


def bootstrap() -> pd.DataFrame:
    """Resamples of the Sachs data. lingam's time is scaled up from 30 resamples. Memory is for RG4
    with 11 variables and 20,000 rows."""
    import lingam

    if (sachs := real.sample("sachs_obs")) is None:
        return pd.DataFrame({"skipped": ["the Sachs data are not at hand"]})
    seconds, ours = timed(resample, 1000, sachs)
    short, theirs = timed(lingam.DirectLiNGAM().bootstrap, sachs.data, _PEER_RESAMPLES)
    peer = short * 1000 / _PEER_RESAMPLES
    tall = partial(datasets.random_graph, 11, 20_000)
    figures = {
        "ours, seconds for 1000": seconds,
        "lingam, seconds for 1000, scaled up": peer,
        "ratio": peer / seconds,
        "mean gap in probability, all cells": abs(
            ours.get_probabilities() - theirs.get_probabilities()
        ).mean(),
        **{
            f"extra MB, {n} resamples": extra_bytes(tall, partial(resample, n)) / 1e6
            for n in (100, 1000)
        },
    }
    return pd.DataFrame(figures.items(), columns=["figure", "value"])


def fitted_light_tunnel() -> tuple[tl.DirectLiNGAM, pd.DataFrame]:
    data = real.read(real.folders("light_tunnel")[0])
    return tl.DirectLiNGAM().fit(data), data


def run_diagnostics(fitted: tuple[tl.DirectLiNGAM, pd.DataFrame]) -> tl.Diagnostics:
    return fitted[0].diagnose(fitted[1])


def diagnose() -> pd.DataFrame:
    """Diagnostics of the light tunnel (10,000 x 20), beside lingam's fit of it."""
    if (tunnel := real.sample("light_tunnel")) is None:
        return pd.DataFrame({"skipped": ["the light tunnel data are not at hand"]})
    figures = {
        "diagnose, seconds": timed(run_diagnostics, fitted_light_tunnel())[0],
        "diagnose, extra MB": extra_bytes(fitted_light_tunnel, run_diagnostics) / 1e6,
        "lingam's fit, seconds": timed(lingam, tunnel)[0],
    }
    return pd.DataFrame(figures.items(), columns=["figure", "value"])


BENCHMARKS = {run.__name__: run for run in (bootstrap, diagnose)}
