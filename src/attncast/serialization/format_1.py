"""Translation of a format 1 model file, whose checksum has been verified, to the current names.

Format 1 is frozen: this module lists its names and its implicit member list, and must not follow later changes.
"""

import re
from typing import Any

import torch
from torch import Tensor

from attncast.models.conformal import compute_conformity_scores
from attncast.models.quantile_grid import MEDIAN_INDEX, expand_deciles

HEADER_NAMES = {"reading": "read_options", "held_out_rows": "calibration_row_count", "history": "training_history"}
SPECIFICATION_NAMES = {"warp": "transform", "resting_spread": "fallback_spread"}
# Patterns and their replacements, applied in this order to each tensor's name.
TENSOR_NAMES = {
    r"^model\.preparation\.almanac": "model.preparation.calendar_effects",
    r"^model\.preparation\.": "model.preprocessor.",
    r"^model\.intervals\.table$": "model.calibrator.score_quantiles",
    r"\.reach$": ".half_width",
    r"\.decoder\.outlook\.": ".decoder.future_projection.",
    r"\.decoder\.places$": ".decoder.position_embedding",
    r"\.refiner\.own\.": ".refiner.step_projection.",
    r"\.refiner\.shared\.": ".refiner.context_projection.",
    r"\.attention\.mix\.": ".attention.output.",
    r"^panel\.signed_from$": "panel.first_negative",
    r"^panel\.scales$": "scalers",
    r"^track\.learned$": "online.first_untrained",
    r"^track\.units$": "online.typical_spreads",
    r"^track\.usual$": "online.typical_errors",
    r"^track\.stretch$": "online.log_widths",
    r"^track\.recent$": "online.error_ratio",
}


def upgrade_header(header: dict[str, Any]) -> dict[str, Any]:
    specification = _rename_keys(header["specification"], SPECIFICATION_NAMES)
    specification["members"] = _list_members(specification["settings"], specification["plan"])
    return _rename_keys(header, HEADER_NAMES) | {"specification": specification}


def upgrade_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    for pattern, replacement in TENSOR_NAMES.items():
        tensors = {re.sub(pattern, replacement, name): tensor for name, tensor in tensors.items()}
    # The members' held-out forecasts and their weights had four channels: median, outer deciles and mean.
    weights, targets = tensors["model.blend.weights"], tensors.pop("held_out.actual")
    blended = expand_deciles((tensors.pop("held_out.opinions") * weights).sum(1))
    return tensors | {
        "model.blend.weights": weights[..., [0, 3]],
        "calibration.errors": targets - blended[..., MEDIAN_INDEX],
        "calibration.scores": compute_conformity_scores(blended, targets),
        "calibration.series": torch.zeros(len(targets), dtype=torch.long),  # origins were not recorded
        "calibration.positions": torch.arange(len(targets)),
    }


def _rename_keys(fields: dict[str, Any], new_names: dict[str, str]) -> dict[str, Any]:
    return {new_names.get(name, name): value for name, value in fields.items()}


def _list_members(settings: dict[str, Any], plan: dict[str, Any]) -> list[dict[str, Any]]:
    """The members that format 1 derived from `settings`, in the order of the blend's weights."""
    model, windows = settings["model"], plan["windows"]
    pooling = {"attention": "additive-query"} if settings["attention"] == "copy" else {}
    networks = {"auto": {"network-1": {}, "network-2": pooling}, "linear": {}}.get(model, {model: {}})
    members: list[tuple[str, str, dict[str, Any]]] = [
        (f"{name}-window-{window}" if len(windows) > 1 else name, "rnn", {"window": window} | options)
        for window in windows
        for name, options in networks.items()
    ]
    if model in ("auto", "linear"):
        members += [("ridge", "ridge", {}), ("smoothing", "smoothing", {}), ("naive", "naive", {"period": 1})]
        members += [("seasonal-naive", "naive", {"period": period}) for period in plan["periods"][:1]]
    return [{"name": name, "kind": kind, "options": options} for name, kind, options in members]
