"""What attention chooses among: for each step ahead, the same phase of earlier cycles.

A candidate's source is the earlier step itself. Its anchor is the step that relates to the source as the
newest step relates to the step ahead.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from attncast.pretrained.history import MAX_VALUE, History, decode_day_types
from attncast.pretrained.operations import compress, compute_weighted_mean, select_ages
from attncast.pretrained.periods import LONG_CANDIDATE_COUNT, SHORT_CANDIDATE_COUNT, Periods, round_up
from attncast.pretrained.signals import Levels, Signals

PROPOSAL_COUNT, MOVE_COUNT = 9, 3
MATCH_POINT_COUNT = 10


class Candidates(NamedTuple):
    """In units of the newest step's scale."""

    keys: Tensor  # (B, K, C, features)
    values: Tensor  # (B, K, C, ...) proposed forecasts, then moves of the level
    is_valid: Tensor  # (B, K, C)
    agreement: Tensor  # (B, K, features) how many cycles there are, and how far the long ones agree


class _Ages(NamedTuple):
    """(K, C) each."""

    source: Tensor
    anchor: Tensor  # which is also the candidate's lag
    earlier_source: Tensor  # the newest step at the source's phase that was known at the anchor


def build_candidates(history: History, signals: Signals, periods: Periods, steps_ahead: Tensor) -> Candidates:
    lags, cycle_lag = periods.compute_lags(steps_ahead), round_up(steps_ahead, periods.short)[:, None]
    ages = _Ages(lags - steps_ahead[:, None], lags, lags - steps_ahead[:, None] + cycle_lag)
    index, length = torch.arange(lags.shape[1]), history.elapsed[:, :1, None] + 1
    is_valid = ((ages.source < length) & (select_ages(history.observed, ages.source) > 0)) | (index == 0)
    is_long, weights = index >= SHORT_CANDIDATE_COUNT, is_valid.float()
    is_older_half = index >= SHORT_CANDIDATE_COUNT + LONG_CANDIDATE_COUNT // 2

    target, scale = signals.target, signals.scale[:, :1, None]
    source_value, anchor_level = select_ages(target.value, ages.source), select_ages(target.cycle, ages.anchor)
    level_now = target.cycle[:, :1, None]
    sizes = [(level + history.level[..., None]).clamp(min=0) + 0.3 * scale for level in (level_now, anchor_level)]
    growth = (sizes[0] / sizes[1]).clamp(0.25, 4)
    proposals = _propose_forecasts(target, ages, growth, periods) / scale
    centered = select_ages(target.cycle, ages.source - periods.cycle_width // 2)
    moves = torch.stack([centered - anchor_level, centered - level_now, source_value - centered]) / scale

    raw, step_shifted, _, cycle_shifted, _, _, profile_shifted, _, _ = proposals
    surprise = (source_value - select_ages(target.profile, ages.earlier_source)) / scale
    raw_deviation = raw - compute_weighted_mean(raw, weights * ~is_long)
    short_deviation = cycle_shifted - compute_weighted_mean(cycle_shifted, weights * ~is_long)
    source_residual, anchor_residual = (select_ages(signals.residual, part) / scale for part in ages[:2])
    level_gap = (anchor_level - level_now) / scale
    match_bias, match_error, match_spread = _match_anchors(history.values, lags, periods) / scale
    signed = {
        "surprise": surprise,
        "raw": raw,
        "step_shifted": step_shifted,
        "cycle_shifted": cycle_shifted,
        "profile_shifted": profile_shifted,
        "raw_deviation": raw_deviation,
        "short_deviation": short_deviation,
        "level_gap": level_gap,
        "match_bias": match_bias,
        "source_residual": source_residual,
        "seasonal_deviation": moves[2],
    }
    unsigned = {
        "raw_deviation": raw_deviation,
        "short_deviation": short_deviation,
        "long_deviation": cycle_shifted - compute_weighted_mean(cycle_shifted, weights * is_long),
        "step_gap": raw - step_shifted,
        "level_gap": level_gap,
        "shift_gap": step_shifted - cycle_shifted,
        "source_residual": source_residual,
        "anchor_residual": anchor_residual,
        "source_level_gap": (select_ages(target.cycle, ages.source) - level_now) / scale,
        "match_error": match_error,
        "match_spread": match_spread,
    }
    source_flags, anchor_flags = (decode_day_types(select_ages(history.day_type, part)) for part in ages[:2])
    long_rank = torch.arange(LONG_CANDIDATE_COUNT) % (LONG_CANDIDATE_COUNT // (1 if periods.is_nested else 2))
    rank = torch.cat([torch.arange(SHORT_CANDIDATE_COUNT), long_rank])
    descriptors = {
        "is_long": is_long,
        "log_rank": (rank + 1.0).log(),
        "is_first": rank == 0,
        "is_long_phase": (lags % round(periods.long or 1) == 0) & bool(periods.long),
        "is_off_phase": lags % periods.short != 0,
        "is_by_date": is_older_half & (not periods.is_nested),
        "has_anchor": lags < length,
        "log_lag": lags.float().log() / 4,
        "log_scale_ratio": (select_ages(signals.scale, ages.source) / scale).log().clamp(-3, 3),
        "source_is_zero": select_ages(history.is_zero, ages.source),
        "anchor_observed": (select_ages(history.observed, lags) > 0) | (lags >= length),
        "source_is_day_off": source_flags[..., 0],
        "source_is_holiday": source_flags[..., 3],
        "anchor_day_differs": anchor_flags[..., 0] != decode_day_types(history.day_type[:, :1, None])[..., 0],
    }
    keys = [
        compress(torch.stack(list(signed.values()))),
        (torch.stack(list(unsigned.values())).abs() + 0.05).log() / 2,
        torch.stack([descriptor.float().expand_as(raw) for descriptor in descriptors.values()]),
        (source_flags - decode_day_types(history.future_day_type)[:, :, None]).abs().movedim(-1, 0),
    ]
    agreement = [compute_weighted_mean(weights, group.float()) for group in (~is_long, is_long)]
    for group in (is_long & ~is_older_half, is_older_half):
        for signal in (compress(surprise), compress(moves[0])):
            mean = compute_weighted_mean(signal, weights * group)
            agreement += [mean, compute_weighted_mean((signal - mean).abs(), weights * group)]
    return Candidates(
        keys=(torch.cat(keys) * weights).movedim(0, -1),
        values=(torch.cat([proposals, moves]) * weights).clamp(-MAX_VALUE, MAX_VALUE).movedim(0, -1),
        is_valid=is_valid,
        agreement=torch.cat(agreement, -1),
    )


def _propose_forecasts(levels: Levels, ages: _Ages, growth: Tensor, periods: Periods) -> Tensor:
    """(proposals, B, K, C) each source as it is, and moved to the newest level in several ways."""
    source, now = select_ages(levels.value, ages.source), Levels(*(level[:, :1, None] for level in levels))
    shifts = [level[:, :1, None] - select_ages(level, ages.anchor) for level in levels[:4]]
    smoothed = select_ages(levels.smoothed, ages.source - periods.smoothing_radius)
    profile_shift = select_ages(levels.profile, ages.source[:, :1]) - select_ages(levels.profile, ages.earlier_source)
    rescaled = (source + shifts[2] - now.cycle) * growth + now.cycle
    shifted = [source + shift for shift in shifts]
    return torch.stack([source, *shifted, rescaled, source + profile_shift, smoothed, smoothed + shifts[1]])


def _match_anchors(values: Tensor, lags: Tensor, periods: Periods) -> Tensor:
    """How the steps up to each anchor differ from those up to the newest: their mean, size and spread."""
    ages = torch.arange(MATCH_POINT_COUNT) * max(1, periods.short // MATCH_POINT_COUNT)
    differences = select_ages(values, ages)[..., None, None] - select_ages(values, ages[:, None, None] + lags)
    bias = differences.mean(1)
    return torch.stack([bias, differences.abs().mean(1), (differences - bias[:, None]).abs().mean(1)])
