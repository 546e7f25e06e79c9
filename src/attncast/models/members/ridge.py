"""A ridge regression for each step ahead, on pooled lags and on that step's seasonal features and covariates."""

import torch
from torch import Tensor

from attncast.data.panel import Panel
from attncast.data.splits import subsample_indices
from attncast.models.covariate_features import build_calendar_features
from attncast.models.members.base import TRAINED_PRIOR_WEIGHT, Member, TrainingTask, add_smoother_spread
from attncast.models.preprocessing import ScaledWindows
from attncast.models.seasonal_features import build_long_run_features, pool_lags
from attncast.models.specification import MemberSpec, Specification
from attncast.training.loop import Epoch

PRIOR_WEIGHT = 0.2
PENALTY = 15.0  # times the noise variance and the square root of the step
ITERATIONS = 4
STEP_CHUNK_SIZE = 48
MAX_WINDOWS = 3000  # for one series; a panel gets up to four times as many
MAX_ELEMENTS = 150_000_000  # in the design matrices
MAX_MEAN_SQUARE = 4  # of a window's features, above which it is down-weighted


class RidgeMember(Member):
    kind = "ridge"
    model_names = ("linear",)
    weights: Tensor  # (steps, window features + step features)

    def __init__(self, spec: MemberSpec, specification: Specification, example: ScaledWindows) -> None:
        super().__init__(spec, specification, example)
        feature_count = sum(features.shape[-1] for features in self._build_features(example))
        self.register_buffer("weights", torch.zeros(self.plan.output_length, feature_count))

    def forward(self, windows: ScaledWindows) -> Tensor:
        window_features, step_features = self._build_features(windows)
        shared_count = window_features.shape[1]
        forecast = window_features @ self.weights[:, :shared_count].T
        if step_features.shape[2]:
            forecast = forecast + (step_features * self.weights[:, shared_count:]).sum(-1)
        return add_smoother_spread(forecast, windows)

    def get_prior_weight(self, training_weight: float) -> float:
        # At a long horizon the networks have few independent examples, and the ridge is as likely to be right.
        return min(PRIOR_WEIGHT * self.plan.horizon_factor, TRAINED_PRIOR_WEIGHT) * training_weight

    def _build_features(self, windows: ScaledWindows) -> tuple[Tensor, Tensor]:
        """The features that all steps share (windows, features), and each step's (windows, steps, features)."""
        plan, recent = self.plan, max(self.plan.recent_length, 1)
        seasonal = windows.seasonal, *build_long_run_features(windows.values, windows.started_mask, plan)
        future_values, residuals = (torch.cat(parts, -1) for parts in zip(*seasonal, strict=True))
        calendar = build_calendar_features(windows.clock[:, plan.context], plan.cycles)
        window_features, step_features = [pool_lags(windows.values[..., None], 4), calendar], [future_values]
        phases = torch.arange(plan.output_length) % recent - recent
        if future_values.shape[2]:
            window_features.append(pool_lags(residuals, 3))
            step_features.append(residuals[:, phases])
        if (past := windows.past).shape[2]:
            window_features += [past[:, -1] - past.mean(1), past[:, -1] - past[:, -recent:].mean(1)]
        if windows.future.shape[2]:
            # A known covariate acts through its difference from its own past, which the history reflects.
            before, after = windows.future.tensor_split([plan.lookback], 1)
            means = before.mean(1, keepdim=True), before[:, -recent:].mean(1, keepdim=True)
            step_features += [after - baseline for baseline in (*means, before[:, -1:], before[:, phases])]
        return torch.cat(window_features, 1), torch.cat(step_features, -1)

    def fit(self, task: TrainingTask, validation_panel: Panel) -> list[Epoch]:
        max_count = min(MAX_WINDOWS * min(task.panel.series_count, 4), MAX_ELEMENTS // self.weights.numel())
        examples = task.load_examples(task.panel, subsample_indices(task.flat_indices, max_count))
        chunks = [(*self._build_features(windows), targets) for windows, targets in examples]
        shared, by_step, targets = (torch.cat(parts) for parts in zip(*chunks, strict=True))
        # Down-weight extreme windows, and those with few targets.
        weights = MAX_MEAN_SQUARE / shared.square().mean(1).clamp(min=MAX_MEAN_SQUARE)
        weights = (weights * (~targets.isnan()).float().mean(1)).sqrt()[:, None]
        for steps in torch.arange(self.plan.output_length).split(STEP_CHUNK_SIZE):
            self.weights[steps] = _solve_ridge(
                shared * weights,
                (by_step[:, steps] * weights[..., None]).transpose(0, 1).contiguous(),
                (targets[:, steps] * weights).T.contiguous(),
                PENALTY * (steps + 1).sqrt(),
                robust=self.settings.loss != "mse",
            )
        return []

    def fine_tune(self, task: TrainingTask, step_fraction: float, refit: bool) -> None:
        if refit:
            self.fit(task, task.panel)


def _solve_ridge(shared: Tensor, by_step: Tensor, targets: Tensor, penalties: Tensor, robust: bool) -> Tensor:
    """Regress `targets` (steps, rows) on `shared` (rows, features) and `by_step` (steps, rows, features)."""
    cross = by_step.mT @ shared
    top = torch.cat([(shared.T @ shared).expand(len(by_step), -1, -1), cross.mT], 2)
    gram = torch.cat([top, torch.cat([cross, by_step.mT @ by_step], 2)], 1).double()
    min_penalty = 1e-5 * gram.diagonal(dim1=1, dim2=2).mean(1) + 1e-6
    observed_mask, responses, penalty = ~targets.isnan(), targets.nan_to_num(), min_penalty
    shared_count, counts = shared.shape[1], observed_mask.sum(1).clamp(min=1)
    for iteration in range(ITERATIONS):
        if iteration < 2:
            factor = torch.linalg.cholesky_ex(gram + penalty[:, None, None] * torch.eye(gram.shape[1])).L
        moment = torch.cat([responses @ shared, (responses[:, None] @ by_step)[:, 0]], 1).double()
        weights = torch.cholesky_solve(moment[..., None], factor)[..., 0].float().nan_to_num(0, 0, 0)
        fitted = weights[:, :shared_count] @ shared.T + (by_step @ weights[:, shared_count:, None])[..., 0]
        # Fitted values replace missing targets. Clipping the residuals gives Huber regression.
        residuals = torch.where(observed_mask, targets - fitted, 0.0)
        mean_error = (residuals.abs().sum(1) / counts)[:, None]
        responses = fitted + (residuals.clamp(-mean_error, mean_error) if robust else residuals)
        # The penalty is proportional to the noise, so that an exact pattern is fitted exactly.
        penalty = min_penalty + penalties * residuals.square().sum(1) / counts
    return weights
