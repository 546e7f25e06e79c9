"""The whole fitted forecast as one ONNX graph, from values in the data's units to named quantiles."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from attncast.data.holidays import get_holiday_names
from attncast.data.panel import MAX_POSITION, Origins, Panel
from attncast.errors import DataError, import_extra
from attncast.files import write_atomically
from attncast.forecaster import Forecaster
from attncast.models.ensemble import Ensemble
from attncast.models.members.pretrained import PretrainedMember
from attncast.models.preprocessing import WindowTensors
from attncast.models.quantile_grid import build_interpolation_matrix
from attncast.pipeline.fit import FitResult
from attncast.pipeline.quantiles import QuantileColumns
from attncast.runtime import isolate_call
from attncast.training.parallel import use_single_thread

HOLIDAY_DAY_COUNT = 47_482  # the years 1970 to 2099


def _reads_clock(model: Ensemble) -> bool:
    has_weekdays = any(
        isinstance(member, PretrainedMember) and member.has_weekdays for member in model.members.values()
    )
    return any(
        (has_weekdays, model.plan.cycles, model.plan.almanac, model.settings.holidays, model.effects.reads_clock)
    )


class OnnxModule(nn.Module):
    """A fitted model that takes only the inputs it needs, and supplies the rest of `WindowTensors` itself."""

    def __init__(self, fitted: FitResult) -> None:
        super().__init__()
        self.model, panel = fitted.model, fitted.panel
        settings, plan = self.model.settings, self.model.plan
        columns = QuantileColumns.from_settings(settings)
        self.output_names, self.interpolation = columns.names, build_interpolation_matrix(columns.probabilities)
        self.output_indices = list(columns.get_indices(self.model.specification.is_intermittent).values())
        self.scale = torch.from_numpy(np.nan_to_num(self.model.scalers.select(panel)[:1]))
        self.closures = self.model.effects.fitted.closures
        windows = self.model.cut_windows(panel, panel.get_end_origins().take(slice(1)))._asdict()
        self.lengths = {name: windows[name].shape[1] for name in ("history", "clock", "future", "past")}
        # The past steps in the inputs `history` and `clock`, and in `future` and `past`.
        self.context_length, self.lookback = self.lengths["history"], self.lengths["future"] - plan.output_length
        if self.closures:  # with a margin for moving the history back
            self.context_length = self.lookback = self.context_length + plan.context
        has_negatives = panel.first_negative < MAX_POSITION
        self.is_signed = bool(has_negatives.all())
        if settings.holidays:
            days = list(get_holiday_names(settings.holidays, 0, HOLIDAY_DAY_COUNT))
            self.holidays = torch.from_numpy(np.isin(np.arange(HOLIDAY_DAY_COUNT), days))
        required = {
            "history": True,
            "clock": _reads_clock(self.model),
            "future": settings.future,
            "past": settings.past,
            "static": settings.static,
            "scale": settings.scaling != "window" and panel.series_count > 1,
            "floor": has_negatives.any() and not self.is_signed,
        }
        self.input_names = [name for name, is_required in required.items() if is_required]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        windows = WindowTensors(**self._complete_windows(dict(zip(self.input_names, inputs, strict=True))))
        values = self.model.read_quantiles(self.model(*windows), self.interpolation, windows)
        return tuple(values[:, self.model.plan.gap :, index] for index in self.output_indices)

    def _complete_windows(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        history, plan = inputs["history"], self.model.plan
        batch_size, context_length = history.shape
        windows = {
            "clock": history.new_zeros(batch_size, context_length + plan.output_length),
            "future": history.new_zeros(batch_size, self.lookback + plan.output_length, 0),
            "past": history.new_zeros(batch_size, self.lookback, 0),
            "static": history.new_zeros(batch_size, 0),
            "scale": self.scale.expand(batch_size, -1),
            "skipped": history.new_zeros(batch_size),
            "floor": torch.where((history < 0).any(1) | self.is_signed, -torch.inf, 0.0).double(),
        } | inputs
        if self.closures:
            windows["history"], windows["skipped"] = self._skip_closed_steps(history, windows["future"])
        windows |= {name: windows[name][:, -length:] for name, length in self.lengths.items()}
        if self.model.settings.holidays:
            days = windows["clock"][:, -windows["future"].shape[1] :].floor().long()
            is_holiday = self.holidays[days.clamp(0, HOLIDAY_DAY_COUNT - 1)] & (days >= 0)
            windows["future"] = torch.cat([windows["future"], is_holiday[..., None].double()], -1)
        return windows

    def _skip_closed_steps(self, history: Tensor, future: Tensor) -> tuple[Tensor, Tensor]:
        """As `predict` does, mask closed steps, and move a history that ends in them back by whole seasons."""
        plan, length = self.model.plan, history.shape[1]
        for column, value in self.closures:
            history = history.masked_fill(future[:, :length, column] == value, torch.nan)
        gap_lengths = ((~history.isnan()).flip(1).cumsum(1) == 0).sum(1)
        cycle = max((period for period in plan.periods if 2 * period <= plan.context), default=1)
        skipped = gap_lengths // cycle * cycle
        indices = (torch.arange(1, length + 1) - skipped[:, None]).clamp(min=0)
        return F.pad(history, (1, 0), value=torch.nan).gather(1, indices), skipped.double()

    def cut_inputs(self, panel: Panel, origins: Origins) -> dict[str, Tensor]:
        """The graph's inputs for `origins`."""
        windows = self.model.cut_windows(panel, origins, self.lookback)._asdict()
        windows["future"] = windows["future"][..., : len(self.model.settings.future)]
        windows["past"] = F.pad(windows["past"], (0, 0, self.lookback - windows["past"].shape[1], 0), value=torch.nan)
        return {name: windows[name].contiguous() for name in self.input_names}


@isolate_call
def export(forecaster: Forecaster, path: str | PathLike[str]) -> dict[str, tuple[int, ...]]:
    """Write a fitted model as an ONNX graph.

    Args:
        forecaster: The fitted model.
        path: The ONNX file to write.

    Returns:
        The shape of each input, without the batch dimension.
    """
    import_extra("onnx", "onnx")
    from attncast.deploy.tracing import trace_to_onnx

    if forecaster.settings.intervals == "dropout":
        raise DataError(
            "A model with intervals=dropout draws random numbers, which a graph would not repeat. "
            "Fit it with intervals=conformal to export it."
        )
    module, panel = OnnxModule(forecaster.fitted).eval(), forecaster.fitted.panel
    example = module.cut_inputs(panel, panel.get_end_origins().take(slice(1)))
    with torch.no_grad(), use_single_thread():
        graph = trace_to_onnx(module, example, module.output_names)
    graph.metadata_props.add(key="attncast", value=json.dumps(_build_metadata(module, panel), ensure_ascii=False))
    write_atomically({Path(path): graph.SerializeToString()})
    return {name: tuple(tensor.shape[1:]) for name, tensor in example.items()}


def _build_metadata(module: OnnxModule, panel: Panel) -> dict[str, Any]:
    """What a caller needs to fill the inputs."""
    model = module.model
    metadata: dict[str, Any] = {
        "context": module.context_length,
        "lookback": module.lookback,
        "span": model.plan.output_length,
        "horizon": model.plan.horizon,
        "freq": panel.calendar.freq,
        "covariates": [covariate.model_dump() for covariate in model.specification.covariates],
    }
    floors = [None if position < MAX_POSITION else 0 for position in panel.first_negative]
    for name, values in (("scale", model.scalers.select(panel).tolist()), ("floor", floors)):
        if name in module.input_names and panel.ids is not None:
            metadata[name] = dict(zip(panel.ids.astype(str), values, strict=True))
    return metadata
