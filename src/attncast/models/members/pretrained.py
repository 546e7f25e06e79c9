"""The pre-trained network as a member. It is never trained on the user's rows, and it leads any blend it is in."""

import torch
from torch import Tensor, nn

from attncast.config.settings import Settings
from attncast.data.plan import Plan
from attncast.models.cleaning import clip_outliers, compute_trailing_mean, fill_gaps
from attncast.models.members.base import Attention, Member
from attncast.models.members.shared_network import attach_network
from attncast.models.preprocessing import ScaledWindows
from attncast.models.quantile_grid import append_mean, build_grid_matrix
from attncast.models.specification import MemberSpec, Specification
from attncast.pretrained.features import build_features
from attncast.pretrained.history import Window, build_history, encode_day_types
from attncast.pretrained.network import QUANTILE_LEVELS, Prediction, PretrainedNetwork
from attncast.pretrained.periods import Periods

PRIOR_WEIGHT = 1.5
INTERMITTENT_PRIOR_WEIGHT = 0.15  # its mean is too high on rare orders, which noisy validation errors hardly show
MAX_ORDER_RATIO = 2.0  # of an intermittent series' quantiles to the largest value in its window

_TO_GRID = build_grid_matrix(QUANTILE_LEVELS)
_WEEK_DAY_TYPES = encode_day_types((torch.arange(7) + 3) % 7 >= 5, torch.zeros(7, dtype=torch.bool))  # from a Thursday


class PretrainedMember(Member):
    kind = "pretrained"
    has_attention = True
    is_leader = True
    reads_smoother = False
    network: PretrainedNetwork

    @classmethod
    def propose_specs(cls, settings: Settings, plan: Plan) -> list[MemberSpec]:
        return [MemberSpec(name=cls.kind, kind=cls.kind)] if settings.model in ("auto", "pretrained") else []

    def __init__(self, spec: MemberSpec, specification: Specification, example: ScaledWindows) -> None:
        super().__init__(spec, specification, example)
        self.periods = Periods(*self.plan.network_periods)
        self.context_length = self.periods.context_length
        self.has_weekdays = (
            bool(self.periods.steps_per_day) and specification.calendar.is_dated and self.settings.calendar
        )
        self.is_intermittent = specification.is_intermittent
        attach_network(self)
        self.register_state_dict_post_hook(_store_half_precision)

    def forward(self, windows: ScaledWindows) -> Tensor:
        prediction, center, scale, is_nonnegative = self._run_network(windows)
        quantiles = center + scale * (prediction.quantiles.double() @ _TO_GRID)
        if self.is_intermittent:  # a first order could also start a launch, whose upper tail would swamp the mean
            largest = windows.raw.history[:, -self.context_length :].nan_to_num().abs().amax(1)
            quantiles = torch.minimum(quantiles, MAX_ORDER_RATIO * largest[:, None, None])
        has_floor = is_nonnegative & (prediction.negative_logit.amax(1) < 0)[:, None, None]
        return append_mean(windows.scale_forecast(torch.where(has_floor, quantiles.clamp(min=0), quantiles)))

    def get_prior_weight(self, training_weight: float) -> float:
        return INTERMITTENT_PRIOR_WEIGHT if self.is_intermittent else PRIOR_WEIGHT

    def compute_attention(self, windows: ScaledWindows) -> Attention:
        steps = torch.arange(self.plan.output_length)
        return Attention(self._run_network(windows)[0].attention, self.periods.compute_lags(steps + 1) - steps[:, None])

    def _run_network(self, windows: ScaledWindows) -> tuple[Prediction, Tensor, Tensor, Tensor]:
        """The prediction; then its center, its scale and whether the history is nonnegative, each (windows, 1, 1)."""
        length, steps_ahead = self.context_length, torch.arange(1, self.plan.output_length + 1)
        target = self._clean_history(windows.raw.history[:, -length:])
        if not torch.compiler.is_exporting():  # the padding before the longest series changes nothing but the time
            target = target[:, int((~target.isnan()).any(0).byte().argmax()) :]
        clock = windows.raw.clock[:, -target.shape[1] - len(steps_ahead) :]
        day_type = _WEEK_DAY_TYPES[clock.floor().long() % 7] if windows.day_types is None else windows.day_types
        day_type = day_type[:, -clock.shape[1] :] * self.has_weekdays
        history = build_history(Window(target, day_type), self.periods, steps_ahead)
        features, scale = build_features(history, self.periods, steps_ahead)
        return (
            self.network(features),
            history.center[..., None],
            scale[..., None],
            history.is_nonnegative[:, :1, None] > 0,
        )

    def _clean_history(self, history: Tensor) -> Tensor:
        """Apply the settings `outliers` and `smooth`. Gaps stay missing, since the network has learned to read them."""
        if self.settings.outliers == "keep" and self.settings.smooth == 1:
            return history
        values = clip_outliers(fill_gaps(history, "linear", ()), self.settings.outliers)
        return torch.where(history.isnan(), history, compute_trailing_mean(values, self.settings.smooth))


def _store_half_precision(module: nn.Module, state: dict[str, Tensor], prefix: str, metadata: object) -> None:
    """The weights are float16 numbers, so this halves the file and loses nothing."""
    state.update({name: tensor.half() for name, tensor in state.items() if name.startswith(prefix)})
