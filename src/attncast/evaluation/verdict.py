"""The one-sentence comparison of a forecast with the best baseline. A gain is stated only if it is significant."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from attncast.data.panel import Origins
from attncast.evaluation.baselines import Baseline
from attncast.evaluation.metrics import SIGNIFICANT_Z, compute_z_score
from attncast.translation import translate

MIN_GAIN = 0.02
LARGE_GAIN = 0.15  # a test that cannot confirm this much is too short


class Verdict(NamedTuple):
    text: str
    has_skill: bool = False  # significantly better than the best baseline
    baseline: str | None = None  # the baseline with the lowest loss; None if nothing was tested
    gain: float | None = None  # the fraction by which the model's loss is lower than that baseline's
    is_conclusive: bool = True  # False if the test is too short


def build_verdict(
    losses: Mapping[str, np.ndarray], baselines: Mapping[str, Baseline], origins: Origins, length: int, is_squared: bool
) -> Verdict:
    """`losses` holds (origins, steps) for `forecast` and each baseline. A forecast spans `length` rows."""
    if np.isnan(losses["forecast"]).all():
        return Verdict(translate("Not tested: no rows could be held out to judge the forecast."))
    means = {name: float(np.nanmean(values)) for name, values in losses.items()}
    best = min(baselines, key=means.__getitem__)
    baseline, error = baselines[best].description, translate(t"squared error" if is_squared else t"error")
    if not means[best]:
        return Verdict(translate(t"No better than {baseline}, which makes no error on the test part."), False, best)
    ratio = means["forecast"] / means[best]
    gain, excess = 1 - ratio, ratio - 1
    z_score = compute_z_score(losses[best] - losses["forecast"], origins, length)
    if z_score is None or (gain >= LARGE_GAIN and z_score <= SIGNIFICANT_Z):
        text = t"The test is too short to be sure: the forecast has {ratio:.2f} times the {error} of {baseline}."
        return Verdict(translate(text), False, best, gain, is_conclusive=False)
    if abs(gain) < MIN_GAIN:
        text = t"No better than {baseline}."
    elif abs(z_score) <= SIGNIFICANT_Z:
        text = t"No better than {baseline}: {ratio:.2f} times its {error}, which may be chance."
    elif gain < 0:
        text = t"Worse than {baseline}: {excess:.0%} more {error}."
    else:
        return Verdict(translate(t"{gain:.0%} less {error} than {baseline}."), True, best, gain)
    return Verdict(translate(text), False, best, gain)
