"""Checks of the networks' attention, window and training. Each requires `DiagnosticContext.network_excess`."""

import numpy as np

from attncast.diagnostics.context import DiagnosticContext, Finding

MIN_SEGMENTS = 4  # the distribution of attention over fewer is uninformative
UNIFORM_ENTROPY = 0.98  # as a fraction of the maximum entropy
COLLAPSED_WEIGHT = 0.9  # on one segment
OVERFIT_RATIO = 1.2  # validation loss over training loss
MIN_LOSS_JUMP = 1.5  # training loss over its running minimum
SAFE_RATE = 0.01
DIVERGED_LOSS = 3.0  # in scaled units, where forecasting the mean has a loss of about 1


def check_uniform_attention(context: DiagnosticContext) -> Finding:
    if not (excess := context.network_excess) or (weights := _get_attention(context)) is None:
        return None
    max_entropy = np.log(np.maximum(context.test.segment_counts, 2))[:, None]
    if (entropy := np.mean(-(weights * np.log(weights + 1e-300)).sum(-1) / max_entropy)) < UNIFORM_ENTROPY:
        return None
    return [t"Attention is spread evenly over the window ({entropy:.1%} of the highest entropy).", excess.sentence], [
        t"Train longer with --steps, or add units with --hidden.",
        t"If masking shows that only the newest part counts, shorten --window.",
    ]


def check_collapsed_attention(context: DiagnosticContext) -> Finding:
    if not (excess := context.network_excess) or (weights := _get_attention(context)) is None:
        return None
    if (peak := weights.max(-1).mean()) < COLLAPSED_WEIGHT:
        return None
    settings, segment_count = context.settings, weights.shape[-1]
    rate, entropy = min(settings.rate / 4, SAFE_RATE), max(0.01, 3 * settings.entropy)
    is_unscaled = settings.attention in ("additive", "additive-query", "bilinear", "input") and not settings.scaled
    return [t"Attention puts {peak:.0%} of its weight on one of {segment_count} segments.", excess.sentence], [
        t"Try a lower rate (--rate {rate:.2g}) or the penalty --entropy {entropy:.2g}.",
        t"Or try --scaled scores." if is_unscaled else None,
    ]


def check_window_length(context: DiagnosticContext) -> Finding:
    plan, window = context.plan, context.plan.windows[-1]
    season = max(plan.periods, default=0)
    if window >= (min_window := 2 * max(season, plan.horizon)) or not (excess := context.network_excess):
        return None
    min_window += -min_window % (context.settings.segment or 1)
    return [
        t"The window of {window} steps is under two seasons of {season}."
        if window < 2 * season
        else t"The window of {window} steps is under twice the horizon of {plan.horizon}.",
        excess.sentence,
    ], [t"Try --window {min_window} or more."]


def check_training_stability(context: DiagnosticContext) -> Finding:
    if not (excess := context.network_excess) or not context.epochs:
        return None
    settings, losses = context.settings, np.array([epoch.training_loss for epoch in context.epochs], float)
    jumps = losses / np.fmax(np.fmin.accumulate(losses), 1e-300)
    if np.isnan(losses).any():
        message = t"The training loss was not always finite."
    elif (jump := jumps.max()) > MIN_LOSS_JUMP:
        message = t"The training loss rose to {jump:.1f} times its earlier minimum."
    elif (loss := losses.max()) > DIVERGED_LOSS * max(losses.min(), 1) and settings.rate > SAFE_RATE:
        message = t"The training loss reached {loss:.3g}, where forecasting the mean gives about 1."
    else:
        return None
    rate, clip = min(settings.rate / 4, SAFE_RATE), (settings.clip or 2) / 2
    return [message, excess.sentence], [t"Try --rate {rate:.2g}, a larger --batch, or --clip {clip:g}."]


def check_overfitting(context: DiagnosticContext) -> Finding:
    if not (excess := context.network_excess) or (ratio := _get_loss_ratio(context) or 0) <= OVERFIT_RATIO:
        return None
    settings = context.settings
    hidden, weight_decay = max(settings.layer_sizes[0] // 2, 1), max(4 * settings.weight_decay, 0.1)
    return [t"The validation loss is {ratio:.2f} times the training loss.", excess.sentence], [
        t"First try --dropout 0.3." if settings.dropout < 0.3 else None,
        t"Try fewer units (--hidden {hidden}), or --weight-decay {weight_decay:.2g}.",
    ]


def check_underfitting(context: DiagnosticContext) -> Finding:
    if not (excess := context.network_excess) or (ratio := _get_loss_ratio(context) or np.inf) > OVERFIT_RATIO:
        return None
    flag, hidden = "--epochs" if context.settings.epochs else "--steps", 2 * context.settings.layer_sizes[0]
    return [
        excess.sentence,
        t"The network fits its training rows little better than new ones: "
        t"the validation loss is {ratio:.2f} times the training loss.",
    ], [t"Train longer with {flag}, add units (--hidden {hidden}), or try another --scaling or --smooth 3."]


def _get_attention(context: DiagnosticContext) -> np.ndarray | None:
    weights = context.test.weights
    return weights if len(weights) and context.test.segment_counts.mean() >= MIN_SEGMENTS else None


def _get_loss_ratio(context: DiagnosticContext) -> float | None:
    """Validation loss over training loss, at the epoch whose weights were kept."""
    losses = [
        (epoch.validation_loss, epoch.validation_loss / epoch.training_loss)
        for epoch in context.epochs
        if epoch.training_loss and epoch.validation_loss
    ]
    # A recursive network trains on one segment and is validated on all, so its two losses are not comparable.
    is_comparable = context.settings.strategy != "recursive" or context.plan.output_length <= context.plan.segment
    return min(losses)[1] if losses and is_comparable else None
