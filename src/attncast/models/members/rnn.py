"""The recurrent network as a member: its inputs from scaled windows, and its outputs as quantiles."""

import torch
from torch import Tensor, nn

from attncast.config.settings import Settings
from attncast.data.panel import Panel
from attncast.data.plan import Plan
from attncast.models.covariate_features import build_calendar_features
from attncast.models.members.base import TRAINED_PRIOR_WEIGHT, Attention, Member, TrainingTask
from attncast.models.members.rnn_trainer import Batch, RNNTrainer
from attncast.models.members.smoothing import build_symmetric_forecast
from attncast.models.preprocessing import ScaledWindows
from attncast.models.quantile_grid import DECILE_Z_SCORE, expand_deciles
from attncast.models.seasonal_features import pool_lags
from attncast.models.specification import MemberSpec, Specification
from attncast.network import Network, NetworkOutput, Shape
from attncast.training.loop import Epoch
from attncast.training.losses import HIGH, MEDIAN, compute_forecast_loss, compute_negative_entropy

DROPOUT_SAMPLES = 50


class RNNMember(Member):
    kind = "rnn"
    half_width: Tensor  # (steps,) distance to the deciles under a point loss, measured on the training windows

    @classmethod
    def propose_specs(cls, settings: Settings, plan: Plan) -> list[MemberSpec]:
        """One network for each window. In `auto`, a second one pools its states where the first copies cycles."""
        variants: dict[str, dict[str, str]] = {settings.model: {}}
        if settings.model == "auto":
            pooling = {"attention": "additive-query"} if settings.attention == "copy" else {}
            variants = {"network-1": {}, "network-2": pooling}
        label = "{name}-window-{window}" if len(plan.windows) > 1 else "{name}"
        return [
            MemberSpec(
                name=label.format(name=name, window=window), kind=cls.kind, options={"window": window, **options}
            )
            for window in plan.windows
            for name, options in list(variants.items())[: plan.network_count]
        ]

    def __init__(self, spec: MemberSpec, specification: Specification, example: ScaledWindows) -> None:
        super().__init__(spec, specification, example)
        plan, known_count = self.plan, example.future.shape[2]
        attention = spec.options.get("attention", self.settings.attention)
        self.settings = self.settings.model_copy(update={"attention": attention})
        self.has_attention, self.reads_smoother = attention != "none", plan.guided
        self.network_count = sum(other.kind == self.kind for other in specification.members)
        shape = Shape(
            window=int(spec.options["window"]),
            horizon=plan.output_length,
            segment=plan.segment,
            channels=1 + known_count + example.past.shape[2] + self.settings.mark_gaps,
            known_channels=known_count,
            future_channels=self._build_future_features(example).shape[2] - known_count,
            segment_features=build_calendar_features(example.clock, plan.cycles).shape[2] + example.static.shape[1],
            output_channels=4 if self.settings.loss == "quantile" else 1,
            periods=plan.periods,
        )
        self.network = Network(shape, self.settings)
        self.register_buffer("half_width", torch.ones(plan.output_length))

    def forward(self, windows: ScaledWindows) -> Tensor:
        return expand_deciles(self._predict_deciles(self.build_batch(windows)))

    def _predict_deciles(self, batch: Batch) -> Tensor:
        if self.settings.intervals == "dropout":
            generator = torch.Generator().manual_seed(self.settings.seed)
            outputs = (self.run_network(batch, generator) for _ in range(DROPOUT_SAMPLES))
            samples = torch.stack([output.forecast[..., MEDIAN] for output in outputs])
            return build_symmetric_forecast(samples.mean(0), DECILE_Z_SCORE * samples.std(0))
        forecast = self.run_network(batch).forecast
        return forecast if forecast.shape[-1] > 1 else build_symmetric_forecast(forecast[..., MEDIAN], self.half_width)

    def get_prior_weight(self, training_weight: float) -> float:
        return TRAINED_PRIOR_WEIGHT * training_weight / self.network_count

    def fit(self, task: TrainingTask, validation_panel: Panel) -> list[Epoch]:
        return RNNTrainer(self, task).fit(validation_panel)

    def fine_tune(self, task: TrainingTask, step_fraction: float, refit: bool) -> None:
        RNNTrainer(self, task).fine_tune(step_fraction)

    def compute_attention(self, windows: ScaledWindows) -> Attention:
        """Each step attends to its own offset within each past segment."""
        shape, steps = self.network.shape, torch.arange(self.plan.output_length)
        attention = self.run_network(self.build_batch(windows)).attention
        assert attention is not None, "has_attention is set only for a network with attention"
        attention = attention.expand(-1, shape.future_segments, -1)  # one query may serve all segments
        lags = shape.segment * torch.arange(shape.past_segments, 0, -1) - steps[:, None] % shape.segment
        return Attention(attention[:, steps // shape.segment], lags)

    def build_batch(self, windows: ScaledWindows, targets: Tensor | None = None) -> Batch:
        shape, plan = self.network.shape, self.plan
        first = plan.context - shape.window
        values = windows.values[:, first:]
        baseline, unit = self._compute_baseline(windows), torch.ones_like(values[:, :1])
        if self.settings.difference:
            baseline, values = values[:, -1:], values - torch.cat([values[:, :1], values[:, :-1]], 1)
            unit = values.abs().mean(1, keepdim=True) + 1e-3
            values = values / unit
        known = windows.future[:, : plan.lookback]
        history = [values[..., None], known[:, -shape.window :], windows.past[:, -shape.window :]]
        if self.settings.mark_gaps:
            history.append(1 - windows.observed_mask[:, first:, None])

        centres = torch.arange(shape.past_segments + shape.future_segments) * shape.segment + first + shape.segment // 2
        calendar = build_calendar_features(
            windows.clock[:, centres.clamp(max=plan.context + shape.horizon - 1)], plan.cycles
        )
        return Batch(
            history=torch.cat(history, -1),
            future=self._build_future_features(windows),
            segment_features=torch.cat([calendar, windows.static[:, None].expand(-1, len(centres), -1)], -1),
            padding=windows.started_mask[:, first + shape.segment - 1 :: shape.segment] == 0,
            baseline=baseline,
            unit=unit,
            targets=baseline if targets is None else targets,
        )

    def _compute_baseline(self, windows: ScaledWindows) -> Tensor:
        """What a network without copy attention corrects: the smoother's forecast, or the longest season's mean."""
        settings, (seasonal, residuals) = self.settings, windows.seasonal
        if settings.hints and settings.attention != "copy" and settings.strategy == "direct":
            if self.plan.guided:
                return windows.get_smoother_forecast()[..., MEDIAN]
            if seasonal.shape[2]:
                return seasonal[..., -1] + residuals[..., -1].mean(1, keepdim=True)
        return torch.zeros_like(windows.values[:, :1])

    def _build_future_features(self, windows: ScaledWindows) -> Tensor:
        """Each step's known covariates; with `hints`, also its distance, calendar and seasonal features."""
        plan, known = self.plan, windows.future[:, self.plan.lookback :]
        if not self.settings.hints:
            return known
        steps = torch.arange(plan.output_length)[:, None]
        distances = torch.cat([steps / plan.output_length, (-steps / 1.5).exp(), (-steps / 6).exp()], 1)
        features = [known, distances.expand(known.shape[0], -1, -1)]
        features.append(build_calendar_features(windows.clock[:, plan.context :], plan.cycles))
        if plan.guided:
            smoothed = windows.get_smoother_forecast()
            features += [smoothed[..., MEDIAN, None], smoothed[..., HIGH, None] - smoothed[..., MEDIAN, None]]
        seasonal, residuals = windows.seasonal
        if seasonal.shape[2]:
            decay = (-steps / max(residuals.shape[1] / 4, 1)).exp()
            features += [seasonal, seasonal + residuals[:, -1:] * decay, seasonal + residuals.mean(1, keepdim=True)]
            features.append(residuals.abs().mean(1, keepdim=True).expand_as(seasonal))
        else:
            features.append(pool_lags(windows.values[..., None], 2)[:, None].expand(-1, plan.output_length, -1))
        return torch.cat(features, -1)

    def run_network(self, batch: Batch, generator: torch.Generator | None = None) -> NetworkOutput:
        """The network's forecast in scaled units, with its deciles on either side of the median."""
        targets = batch.targets if self.training else None
        if self.settings.difference and targets is not None:
            targets = targets.diff(prepend=batch.baseline) / batch.unit
        outputs, attention = self.network(batch.inputs, targets, generator)
        median = outputs[..., :1].float()
        if self.settings.difference:
            median = batch.unit[..., None] * median.cumsum(1)
        median = median + batch.baseline[..., None]
        if outputs.shape[-1] == 1:
            return NetworkOutput(median, attention)
        below, above = nn.functional.softplus(2 * outputs[..., 1:3] - 0.5).mul(0.5).split(1, -1)
        channels = median, median - below, median + above, median + outputs[..., 3:]
        return NetworkOutput(torch.cat(channels, -1), attention)

    def compute_loss(self, batch: Batch, generator: torch.Generator) -> Tensor:
        forecast, attention = self.run_network(batch, generator if self.training else None)
        loss = compute_forecast_loss(self.settings.loss, forecast, batch.targets)
        if self.training and self.settings.entropy and attention is not None:
            loss = loss + self.settings.entropy * compute_negative_entropy(attention)
        return loss
