"""From windows in the data's units to scaled float32 windows, and back. Levels stay in float64."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from attncast.data.panel import Panel, match_ids
from attncast.data.scalers import AsinhTransform
from attncast.effects.model import Adjustment, EffectModel
from attncast.models.cleaning import clip_outliers, compute_trailing_mean, fill_gaps
from attncast.models.covariate_features import CovariateFeatures
from attncast.models.seasonal_features import SeasonalFeatures, build_seasonal_features
from attncast.models.specification import Specification
from attncast.pretrained.operations import compute_weighted_mean

ALMANAC_DAYS = 56 * 365


class WindowTensors(NamedTuple):
    """`data.windows.Windows` as tensors: float64, in the data's units, with NaN for missing values."""

    history: Tensor
    clock: Tensor
    future: Tensor
    past: Tensor
    static: Tensor
    scale: Tensor
    skipped: Tensor
    floor: Tensor


class SeriesScalers(NamedTuple):
    """The centre and the unit of each series, for every `scaling` but "window"."""

    ids: pd.Index | None = None
    values: np.ndarray = np.full((1, 2), np.nan)  # (series, 2), NaN where unfitted

    def select(self, panel: Panel) -> np.ndarray:
        """The scalers of `panel`'s series, in its order."""
        if np.isnan(self.values).all():
            return np.full((panel.series_count, 2), np.nan)
        indices = match_ids(panel.ids, self.ids)
        return np.where(indices[:, None] >= 0, self.values[indices], np.nan)


class ScaledWindows(NamedTuple):
    """The input of every member. A scaled value stands for `level + spread * value` in transformed units."""

    values: Tensor  # (windows, context) cleaned and scaled
    observed_mask: Tensor  # (windows, context) 0 where the value was imputed
    started_mask: Tensor  # (windows, context) 1 from the first observed value on
    clock: Tensor  # (windows, context + steps)
    future: Tensor  # (windows, lookback + steps, features)
    past: Tensor  # (windows, lookback, features)
    static: Tensor  # (windows, features)
    seasonal: SeasonalFeatures
    level: Tensor  # (windows, steps)
    spread: Tensor  # (windows, 1)
    raw: WindowTensors  # with the effects removed from `history`, over at least each member's `context_length`
    transform: AsinhTransform | None
    day_types: Tensor | None = None  # for each step of `raw.clock`, if the settings name a country
    adjustment: Adjustment | None = None  # the effects on the steps ahead, which no member forecasts
    effect_error: Tensor | None = None  # (windows, steps) the scaled standard error of `adjustment`
    smoother_forecast: Tensor | None = None  # (windows, steps, channels); omitted where training does not need it

    def get_smoother_forecast(self) -> Tensor:
        assert self.smoother_forecast is not None, "call Ensemble.add_smoother_forecast first"
        return self.smoother_forecast

    def scale_forecast(self, forecast: Tensor) -> Tensor:
        """From (windows, steps, channels) in the units of `raw.history` to scaled units; 0 where `spread` is 0."""
        spread = torch.where(self.spread > 0, self.spread, torch.inf)
        return ((_apply_transform(forecast, self.transform) - self.level[..., None]) / spread[..., None]).float()

    def scale_targets(self, targets: Tensor) -> Tensor:
        """From (windows, steps) in the data's units to scaled units; NaN where `spread` is 0 or a step is closed."""
        targets = self.adjustment.remove_from(targets) if self.adjustment else targets
        return torch.where(self.spread > 0, self.scale_forecast(targets[..., None])[..., 0], torch.nan)

    def unscale_forecast(self, forecast: Tensor) -> Tensor:
        """From scaled units to the data's, with the effects."""
        values = _invert_transform(self.level[..., None] + self.spread[..., None] * forecast.double(), self.transform)
        return self.adjustment.apply_to(values) if self.adjustment else values


def _invert_transform(values: Tensor, transform: AsinhTransform | None) -> Tensor:
    if transform is None:
        return values
    exponential = values.clamp(-300, 300).exp()
    return transform.offset + transform.knee * (exponential - 1 / exponential) / 2


def _apply_transform(values: Tensor, transform: AsinhTransform | None) -> Tensor:
    if transform is None:
        return values
    shifted = ((values - transform.offset) / transform.knee).clamp(min=-1e4)
    return (shifted + (shifted * shifted + 1).sqrt()).log()  # ONNX has no float64 asinh


class Preprocessor(nn.Module):
    calendar_effects: Tensor  # (days,) format 1's almanac, in transformed units
    calendar_effects_start: Tensor  # the table's first day

    def __init__(self, specification: Specification) -> None:
        super().__init__()
        self.specification, self.settings, self.plan = specification, specification.settings, specification.plan
        self.future = CovariateFeatures(specification, "future", flag_count=bool(self.settings.holidays))
        self.past = CovariateFeatures(specification, "past")
        self.static = CovariateFeatures(specification, "static")
        self.effects = EffectModel(specification.calendar, self.settings, self.plan, specification.covariates)
        self.register_buffer("calendar_effects", torch.zeros(ALMANAC_DAYS if self.plan.almanac else 0).double())
        self.register_buffer("calendar_effects_start", torch.tensor(0))

    def forward(self, raw: WindowTensors, is_training: bool = False) -> ScaledWindows:
        settings, plan, transform = self.settings, self.plan, self.specification.transform
        if effects := self.effects(raw, is_training):
            raw = raw._replace(history=effects.history.remove_from(raw.history))
        history, clock = raw.history[:, -plan.context :], raw.clock[:, -plan.context - plan.output_length :]
        observed_mask = ~history.isnan()
        values, future_effects = _apply_transform(history, transform), torch.zeros_like(clock[:, plan.context :])
        if plan.almanac:
            step = (clock[:, -1:] - clock[:, :1]) / (clock.shape[1] - 1)
            values = values - self._get_day_effects(clock[:, : plan.context] - (raw.skipped[:, None] * step).round())
            future_effects = self._get_day_effects(clock[:, plan.context :])

        # Centre first, so that a large level costs the following sums no precision.
        centre = compute_weighted_mean(torch.where(observed_mask, values, 0.0), observed_mask.double())
        values = fill_gaps(values - centre, settings.fill, plan.periods)
        values = compute_trailing_mean(clip_outliers(values, settings.outliers), settings.smooth)
        started_mask = (observed_mask.float().cumsum(1) > 0).float()
        if settings.scaling == "window":
            level, spread = self._compute_window_scale(values, started_mask.double(), centre)
        else:
            level, spread = raw.scale[:, :1] - centre, raw.scale[:, 1:]
        scaled = ((values - level) / torch.where(spread > 0, spread, 1.0)).float()
        windows = ScaledWindows(
            values=scaled,
            observed_mask=observed_mask.float(),
            started_mask=started_mask,
            clock=clock,
            future=self.future(raw.future[:, -plan.lookback - plan.output_length :]),
            past=self.past(raw.past[:, -plan.lookback :]),
            static=self.static(raw.static),
            seasonal=build_seasonal_features(scaled, plan),
            level=centre + level + future_effects,
            spread=spread,
            raw=raw,
            transform=transform,
            day_types=self.effects.day_tables.get_day_types(raw.clock),
            adjustment=effects and effects.future,
        )
        if not effects or (error := effects.standard_error) is None:
            return windows
        typical = _invert_transform(windows.level, transform)
        shifted = typical + error * (typical.abs() if self.effects.fitted.is_multiplicative else 1)
        return windows._replace(effect_error=windows.scale_forecast(shifted[..., None])[..., 0])

    def build_example(self) -> WindowTensors:
        """One window of zeros, from which the members take their input sizes."""
        plan, steps = self.plan, self.plan.output_length
        future, past, static = (len(features.scales) for features in (self.future, self.past, self.static))
        covariate_shapes = (plan.lookback + steps, future), (plan.lookback, past), (static,)
        shapes = (plan.context,), (plan.context + steps,), *covariate_shapes, (2,), (), ()
        return WindowTensors(*(torch.zeros(1, *shape, dtype=torch.float64) for shape in shapes))

    def _compute_window_scale(self, values: Tensor, weights: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of the last short season, and the window's standard deviation."""
        window = self.plan.windows[-1]
        season = min(self.plan.periods[0] if self.plan.periods else 1, window)
        level = compute_weighted_mean(values[:, -season:], weights[:, -season:])
        # The lower bound for a quiet window of an erratic series, such as intermittent demand.
        noise_variance = compute_weighted_mean((values[:, 1:] - values[:, :-1]).square(), weights[:, :-1]) / 2
        values, weights = values[:, -window:], weights[:, -window:]
        variance = compute_weighted_mean((values - compute_weighted_mean(values, weights)).square(), weights)
        spread = torch.maximum(variance, noise_variance).sqrt()
        return level, torch.where(spread <= 1e-14 * centre.abs(), self.specification.fallback_spread, spread)

    def _get_day_effects(self, clock: Tensor) -> Tensor:
        days = clock.floor().long() - self.calendar_effects_start
        return self.calendar_effects[days.clamp(0, ALMANAC_DAYS - 1)] * ((days >= 0) & (days < ALMANAC_DAYS))
