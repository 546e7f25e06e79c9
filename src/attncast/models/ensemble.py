"""The whole fitted forecast as one module: from windows in the data's units to quantiles in them."""

import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from attncast.data.panel import Origins, Panel
from attncast.data.scalers import fit_scales
from attncast.data.windows import cut_windows
from attncast.effects.model import EffectModel
from attncast.models.blend import Blend, constrain_forecast
from attncast.models.conformal import DECILE_PRIOR, LEARNED_PRIOR, ConformalCalibrator
from attncast.models.members import Attention, Member, RNNMember, build_member
from attncast.models.members.smoothing import Smoother
from attncast.models.preprocessing import Preprocessor, ScaledWindows, SeriesScalers, WindowTensors
from attncast.models.quantile_grid import (
    DECILE_Z_SCORE,
    MEDIAN_INDEX,
    SCORES,
    enforce_min_spread,
    expand_deciles,
    get_decile_range,
    interpolate_quantiles,
)
from attncast.models.specification import Specification

CHUNK_ELEMENTS = 350_000  # in the windows that are cut at a time: few enough to stay in the cache
MAX_CHUNK_WINDOWS = 1024
ZERO_TOLERANCE = 1e-5  # relative; scaling in float32 moves an exact 0 by less
ATTENTION_ELEMENTS = 256  # for each step ahead, in the leader
MIN_RANGE_FRACTION = 0.05  # of the range between the deciles, on each side of the median


class Ensemble(nn.Module):
    members: dict[str, Member]  # a ModuleDict

    def __init__(self, specification: Specification, scalers: SeriesScalers | None = None) -> None:
        super().__init__()
        self.specification, self.settings, self.plan = specification, specification.settings, specification.plan
        self.scalers = scalers or SeriesScalers()
        self.preprocessor = Preprocessor(specification)
        self.smoother = Smoother(self.plan)
        example = self.preprocess(self.preprocessor.build_example())
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.settings.seed)
            members = {spec.name: build_member(spec, specification, example) for spec in specification.members}
        self.add_module("members", nn.ModuleDict(members))
        self.leader_name = next((name for name, member in members.items() if member.is_leader), None)
        # The leader's quantiles may coincide, as they do at 0 for intermittent demand.
        self.min_range_fraction = 0.0 if self.leader_name else MIN_RANGE_FRACTION
        self.min_observed_count = 0 if self.leader_name else self.plan.min_observed_count
        self.raw_length = max(member.context_length for member in members.values())
        self.context_length = max(self.plan.context, self.raw_length)
        self.blend = Blend(len(members), self.plan.output_length)
        self.calibrator = ConformalCalibrator(
            self.plan.output_length, LEARNED_PRIOR if self.leader_name else DECILE_PRIOR
        )
        self.eval()

    @property
    def effects(self) -> EffectModel:
        return self.preprocessor.effects

    @property
    def networks(self) -> dict[str, RNNMember]:
        return {name: member for name, member in self.members.items() if isinstance(member, RNNMember)}

    @property
    def member_weights(self) -> dict[str, float]:
        """Each member's weight in the blend, averaged over the steps ahead."""
        return dict(zip(self.members, self.blend.weights[..., 0].mean(1).tolist(), strict=True))

    @property
    def has_attention(self) -> bool:
        return any(member.has_attention for member in self.members.values())

    @property
    def reads_smoother(self) -> bool:
        return any(member.reads_smoother for member in self.members.values())

    @property
    def attention_weight(self) -> float:
        """The total weight of the networks and of any other member with attention."""
        weights = self.member_weights.items()
        return sum(weight for name, weight in weights if name in self.networks or self.members[name].has_attention)

    def forward(self, *tensors: Tensor) -> Tensor:
        """From the fields of `WindowTensors` to (windows, steps, grid + 1): the grid's quantiles, then the mean."""
        windows = self.preprocessor(raw := WindowTensors(*tensors))
        if self.min_observed_count:  # a window with fewer values falls back on the smoother
            windows = self.add_smoother_forecast(windows)
        member_forecasts = self.predict_members(windows)
        forecast = self.blend(member_forecasts)
        if self.min_observed_count:
            too_short = windows.observed_mask.sum(1)[:, None, None] < self.min_observed_count
            forecast = torch.where(too_short, expand_deciles(windows.get_smoother_forecast()), forecast)
        forecast = enforce_min_spread(self._widen_after_gap(forecast, windows), self.min_range_fraction)
        mean = forecast[..., -1:]
        if windows.transform:  # the mean of an exponential is above the exponential of the mean
            deviation = get_decile_range(forecast) / (2 * DECILE_Z_SCORE)
            mean = mean + windows.spread[..., None].float() * deviation.square() / 2
        grid = windows.unscale_forecast(torch.cat([self.calibrator(forecast), mean], -1))
        floor = raw.floor[:, None, None]
        if self.leader_name:
            grid = torch.where(grid.abs() < ZERO_TOLERANCE * grid.abs().amax((1, 2), keepdim=True), 0.0, grid)
            leader = member_forecasts[:, list(self.members).index(self.leader_name)]
            floor = torch.where(_crosses_zero(leader, windows), -torch.inf, floor)
        return self._apply_bounds(grid, floor, raw)

    def read_quantiles(self, grid: Tensor, matrix: Tensor, windows: WindowTensors) -> Tensor:
        """Apply an interpolation `matrix` to the output of `forward`, within the bounds that this output keeps."""
        floor = windows.floor[:, None, None]
        floor = torch.where(grid.amin((1, 2), keepdim=True) < floor, -torch.inf, floor)
        return self._apply_bounds(interpolate_quantiles(grid, matrix), floor, windows)

    def _apply_bounds(self, forecast: Tensor, floor: Tensor, windows: WindowTensors) -> Tensor:
        """The bounds that the data implies, unless the settings `floor` and `cap` give others."""
        if self.specification.is_percent and self.settings.cap is None:
            forecast = torch.where((windows.history > 100).any(1)[:, None, None], forecast, forecast.clamp(max=100))
        if self.settings.floor is not None:
            floor = torch.full_like(floor, self.settings.floor)
        forecast = torch.maximum(forecast, floor)
        return forecast if self.settings.cap is None else forecast.clamp(max=self.settings.cap)

    def preprocess(self, windows: WindowTensors) -> ScaledWindows:
        return self.add_smoother_forecast(self.preprocessor(windows))

    def add_smoother_forecast(self, windows: ScaledWindows) -> ScaledWindows:
        if windows.smoother_forecast is not None:
            return windows
        forecast = self.smoother(windows.values, windows.observed_mask, windows.started_mask)
        return windows._replace(smoother_forecast=forecast)

    def predict_members(self, windows: ScaledWindows) -> Tensor:
        """Every member's scaled forecast: (windows, members, steps, grid + 1)."""
        if self.reads_smoother:
            windows = self.add_smoother_forecast(windows)
        if self.leader_name:
            leader = self.members[self.leader_name](windows)
            grids = [
                leader if member.is_leader else constrain_forecast(member(windows), leader)
                for member in self.members.values()
            ]
        else:
            grids = [member(windows) for member in self.members.values()]
        forecasts = torch.stack(grids, 1)
        if windows.effect_error is None:
            return forecasts
        return _add_variance(forecasts, (DECILE_Z_SCORE * windows.effect_error[:, None, :, None]).square())

    def blend_forecasts(self, member_forecasts: Tensor) -> Tensor:
        """The distribution that conformity scores refer to: (windows, steps, grid + 1)."""
        return enforce_min_spread(self.blend(member_forecasts), self.min_range_fraction)

    def predict_blend(self, windows: ScaledWindows) -> Tensor:
        return self.blend_forecasts(self.predict_members(windows))

    def compute_attention(self, windows: ScaledWindows) -> Attention:
        """The candidates of all members with attention, each weighted by its member's weight in the blend."""
        weights = self.member_weights
        parts = {
            name: member.compute_attention(windows) for name, member in self.members.items() if member.has_attention
        }
        weighted = torch.cat([(weights[name] + 1e-12) * part.weights.double() for name, part in parts.items()], -1)
        lags = torch.cat([part.lags for part in parts.values()], -1)
        return Attention(nn.functional.normalize(weighted, p=1, dim=-1, eps=1e-300), lags)

    def _widen_after_gap(self, forecast: Tensor, windows: ScaledWindows) -> Tensor:
        """After a gap, each step is further from the last observed value than the members assume."""
        counts, steps = windows.observed_mask.cumsum(1), self.plan.output_length
        gap = ((counts == counts[:, -1:]).sum(1) - 1 + windows.raw.skipped).float()[:, None, None]
        last_half_width = get_decile_range(forecast[:, -1:]) / 2
        return _add_variance(forecast, last_half_width.square() * gap / (gap + steps) * (1 + gap / steps).sqrt())

    def extend_scalers(self, panel: Panel, row_counts: np.ndarray) -> Self:
        """A shallow copy with scalers for `panel`'s series; new ones are fitted on their first `row_counts` rows."""
        model, fitted = copy.copy(self), self.scalers.select(panel)
        scales = fit_scales(panel, row_counts, self.settings.scaling, self.specification.transform, fitted)
        model.scalers = SeriesScalers(panel.ids, scales)
        return model

    def cut_windows(self, panel: Panel, origins: Origins, raw_length: int | None = None) -> WindowTensors:
        """The arguments of `forward`. `raw_length` is the `context_length` to serve; by default every member's."""
        covariates, country, scales = self.specification.covariates, self.settings.holidays, self.scalers.select(panel)
        min_length = self.raw_length if raw_length is None else raw_length
        windows = cut_windows(panel, origins, self.plan, covariates, country, scales, min_length)
        return WindowTensors(*map(torch.from_numpy, windows))

    def split_origins(self, origins: Origins, raw_length: int | None = None) -> list[Origins]:
        """Split `origins` into chunks of about CHUNK_ELEMENTS. `raw_length` is as in `cut_windows`."""
        steps = self.plan.output_length
        feature_count = self.preprocessor.future.feature_count + self.preprocessor.past.feature_count
        element_count = self.plan.context + 2 * steps + (self.plan.lookback + 2 * steps) * feature_count // 2
        if raw_length := self.raw_length if raw_length is None else raw_length:
            element_count += raw_length + ATTENTION_ELEMENTS * steps
        size = min(max(CHUNK_ELEMENTS // element_count, 1), MAX_CHUNK_WINDOWS)
        return [origins.take(slice(first, first + size)) for first in range(0, origins.size, size)]


def _crosses_zero(leader: Tensor, windows: ScaledWindows) -> Tensor:
    """(windows, 1, 1) whether the leader expects a history that was never negative to fall below 0."""
    zero = windows.scale_forecast(torch.zeros_like(windows.level[..., None]))
    falls_below = (leader[..., MEDIAN_INDEX, None] < zero - ZERO_TOLERANCE).any(1, keepdim=True)
    return falls_below & ~(windows.raw.history < 0).any(1)[:, None, None]


def _add_variance(forecast: Tensor, squared_half_width: Tensor) -> Tensor:
    """Widen the quantiles by an independent normal error, whose deciles are `squared_half_width ** 0.5` from 0."""
    median = forecast[..., MEDIAN_INDEX, None]
    distances = ((forecast[..., :-1] - median).square() + squared_half_width * SCORES.square()).sqrt()
    return torch.cat([median + SCORES.sign() * distances, forecast[..., -1:]], -1)
