"""Losses for forecasts of shape (batch, steps, channels). NaN targets are ignored."""

import torch
from torch import Tensor, nn

MEDIAN, LOW, HIGH, MEAN = range(4)  # channel indices
QUANTILES = torch.tensor([0.5, 0.1, 0.9])  # of the first three channels
MEAN_WEIGHT = 0.1
MEAN_HUBER_DELTA = 10.0  # in scaled units


def compute_forecast_loss(loss_name: str, forecast: Tensor, targets: Tensor) -> Tensor:
    targets = targets[:, : forecast.shape[1]]
    observed_mask, targets, point = ~targets.isnan(), targets.nan_to_num(), forecast[..., MEDIAN]
    match loss_name:
        case "mse":
            losses = (targets - point).square()
        case "mae":
            losses = (targets - point).abs()
        case "huber":
            losses = nn.functional.huber_loss(point, targets, reduction="none")
        case _:
            errors = targets[..., None] - forecast[..., :MEAN]
            pinball = (errors * (QUANTILES.to(errors.device) - (errors < 0).float())).sum(-1)
            huber = nn.functional.huber_loss(forecast[..., MEAN], targets, reduction="none", delta=MEAN_HUBER_DELTA)
            losses = pinball + MEAN_WEIGHT * huber
    return (losses * observed_mask).sum() / observed_mask.sum().clamp(min=1)


def compute_negative_entropy(attention: Tensor) -> Tensor:
    """Mean negative entropy of the `attention` weights. It is lowest when they are uniform."""
    return (attention * (attention + 1e-9).log()).sum(-1).mean()
