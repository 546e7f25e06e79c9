"""The naive members, which repeat the last value or the last short season."""

from torch import Tensor

from attncast.config.settings import Settings
from attncast.data.plan import Plan
from attncast.models.cleaning import repeat_cycle
from attncast.models.members.base import Member, add_smoother_spread
from attncast.models.preprocessing import ScaledWindows
from attncast.models.specification import MemberSpec

NAIVE_PRIOR_WEIGHT = 0.04
SEASONAL_PRIOR_WEIGHT = 0.02


class SeasonalNaive(Member):
    kind = "naive"

    @classmethod
    def propose_specs(cls, settings: Settings, plan: Plan) -> list[MemberSpec]:
        periods = (
            zip(("naive", "seasonal-naive"), (1, *plan.periods), strict=False) if settings.model == "linear" else ()
        )
        return [MemberSpec(name=name, kind=cls.kind, options={"period": period}) for name, period in periods]

    def forward(self, windows: ScaledWindows) -> Tensor:
        last_cycle = windows.values[:, -int(self.spec.options["period"]) :]
        return add_smoother_spread(repeat_cycle(last_cycle, 0, self.plan.output_length), windows)

    def get_prior_weight(self, training_weight: float) -> float:
        return NAIVE_PRIOR_WEIGHT if self.spec.options["period"] == 1 else SEASONAL_PRIOR_WEIGHT
