"""The explanation of forecasts from given origins, as tidy tables. Each part is computed on first access."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from attncast.calendar.timestamps import format_timestamp
from attncast.config.settings import Settings
from attncast.data.panel import Origins, Panel
from attncast.display import Displayable
from attncast.effects.decomposition import decompose_series
from attncast.effects.summary import tabulate_effects
from attncast.explainability.attention import (
    GATE_NAMES,
    compute_attention,
    compute_gates,
    iterate_scaled_windows,
    normalize_weights,
    pool_weights,
)
from attncast.explainability.perturbation import compute_covariate_importance, compute_masking_effects
from attncast.formatting import format_count, format_duration, format_lag
from attncast.models.ensemble import Ensemble
from attncast.pipeline.predict import scale_new_series
from attncast.runtime import isolate_call
from attncast.training.parallel import use_single_thread
from attncast.translation import translate

MIN_PEAK_RATIO = 1.25  # of the largest attention weight to a uniform one, for the summary to name its lag
SUMMARY_DATE_COUNT = 3
MAX_MASKS = 200
MAX_PRETRAINED_MASKS = 32  # a forward pass of the pre-trained network costs far more


def explain_forecasts(model: Ensemble, panel: Panel, origins: Origins) -> Explanation:
    return Explanation(scale_new_series(model, panel, origins), panel, origins)


def _cache_part[T](method: Callable[[Any], T]) -> cached_property[T]:
    return cached_property(isolate_call(use_single_thread()(method)))


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Displayable):
    """Most tables have one row for each origin and past segment: [unique_id], cutoff, lag, ds.

    `lag` counts steps back from the step after the cutoff to `ds`, the segment's first timestamp. The segments are
    those of the networks' window, and any earlier ones that attention can reach. Those before a series' start have
    no row.
    """

    model: Ensemble
    panel: Panel
    origins: Origins

    @_cache_part
    def attention(self) -> pd.DataFrame:
        """`weight`, averaged over the steps ahead, sums to 1 for each origin. Empty without attention."""
        return self._build_weight_table(self.mean_weights)

    @_cache_part
    def attention_by_step(self) -> pd.DataFrame:
        """`weight` for each segment of the forecast, which starts `step` steps ahead."""
        first_indices = np.unique(self._future_segments, return_index=True)[1]
        tables = [
            self._build_weight_table(self.weights[:, index], step=self.model.plan.lead + first_index)
            for index, first_index in enumerate(first_indices)
        ]
        return pd.concat(tables, ignore_index=True)

    @_cache_part
    def attention_by_date(self) -> pd.DataFrame:
        """The `weight` that each `step` ahead, at `forecast_ds`, puts on each earlier `ds`; the largest first."""
        (weights, lags), (history_lengths, skipped) = self._attention, self._histories
        weights = normalize_weights(weights * (lags <= history_lengths[: len(weights), None, None]))
        origins, steps, _ = indices = np.nonzero(weights)
        keys = {"origin": origins, "step": steps + self.model.plan.lead, "lag": lags[indices[1:]] + skipped[origins]}
        rows = pd.DataFrame(keys | {"weight": weights[indices]}).groupby(list(keys), as_index=False).sum()
        rows = rows.sort_values(["origin", "step", "weight"], ascending=[True, True, False], ignore_index=True)
        table = self._build_table(rows["origin"].to_numpy(), rows["lag"].to_numpy()).assign(weight=rows["weight"])
        positions = self.panel.to_positions(self.origins)[rows["origin"]] + rows["step"].to_numpy() - 1
        table.insert(table.columns.get_loc("lag"), "step", rows["step"])
        table.insert(table.columns.get_loc("lag"), "forecast_ds", self.panel.calendar.to_timestamps(positions))
        return table

    @_cache_part
    def masking(self) -> pd.DataFrame:
        """`effect`: the forecast's change, in the target's units, with the segment set to the window's mean."""
        return self._build_segment_table("effect", self._masking_effects)

    @_cache_part
    def agreement(self) -> float | None:
        """The correlation of attention with masking over the lags; None where it is undefined."""
        started_mask = self._started_mask.any(0)
        if not len(self.weights) or started_mask.sum() < 3:
            return None
        profiles = np.stack([self.mean_weights, normalize_weights(self._masking_effects)]).mean(1)[:, started_mask]
        return float(np.corrcoef(profiles)[0, 1]) if (profiles.std(1) > 1e-9).all() else None

    @_cache_part
    def importance(self) -> pd.DataFrame:
        """`importance`: the forecast's change, in the target's units, with the `covariate` resampled."""
        names = [covariate.name for covariate in self.model.specification.covariates if self.origins.size]
        changes = compute_covariate_importance(self.model, self._inputs, self.origins) if names else np.zeros(0)
        table = pd.DataFrame({"covariate": names, "importance": changes})
        return table.sort_values("importance", ascending=False, ignore_index=True)

    @_cache_part
    def effects(self) -> pd.DataFrame:
        """The `effect` of each holiday, event and covariate, in the target's units, with its 95% interval."""
        return tabulate_effects(self.model.effects, self.panel)

    @_cache_part
    def components(self) -> pd.DataFrame:
        """Each series' `y` as the sum of `trend`, a `season-N` for each season, `effects` and `remainder`."""
        indices = np.unique(self.origins.series).tolist()
        tables = [decompose_series(self.model.effects, self.panel, index) for index in indices]
        if self.panel.ids is None:
            return tables[0]
        return (
            pd.concat(tables, keys=self.panel.ids[indices], names=["unique_id"]).reset_index(0).reset_index(drop=True)
        )

    @_cache_part
    def gates(self) -> pd.DataFrame:
        """The `value` of the update or forget `gate`: 1 keeps the memory, and 0 replaces it."""
        values = np.zeros((0, len(self._segment_lags)))
        if self.model.networks and self.origins.size:
            chunks = iterate_scaled_windows(self.model, self._inputs, self.origins)
            values = torch.cat([compute_gates(self.model, scaled) for scaled in chunks]).numpy()
        return self._build_segment_table("value", values, gate=GATE_NAMES[self.settings.cell])

    @property
    def network_share(self) -> float:
        """The networks' total weight in the blend."""
        return self.model.attention_weight

    @_cache_part
    def summary(self) -> str:
        model = self.model
        if not model.has_attention and not model.networks:
            return translate("The model has no network, and so no attention; masking shows what the forecast uses.")
        if not model.has_attention:
            sentences = [translate("No network has attention; masking shows what the forecast uses.")]
        elif not self.origins.size:
            sentences = [translate("There is no forecast to explain.")]
        elif not self.weights.any():
            sentences = [translate("The history is shorter than one cycle, so attention has no dates to draw on.")]
        else:
            sentences = [self._describe_peak()]
            if self.origins.size == 1 and self.attends_to_dates and len(self.attention_by_date):
                sentences.append(self._describe_first_step())
        if len(model.members) > 1:
            share = f"{self.network_share:.0%}" if self.network_share >= 0.01 else translate("under 1%")
            sentences.append(translate(t"The networks hold {share} of the blend."))
        return " ".join(sentences)

    def __repr__(self) -> str:
        return f"<Explanation of {format_count(self.origins.size, 'forecast')}>"

    @property
    def settings(self) -> Settings:
        return self.model.settings

    @property
    def attends_to_dates(self) -> bool:
        """Whether a member attends to single steps, not only to whole segments."""
        attending = {name for name, member in self.model.members.items() if member.has_attention}
        return bool(attending if self.model.plan.segment == 1 else attending - self.model.networks.keys())

    @_cache_part
    def weights(self) -> np.ndarray:
        """Attention as (origins, future segments, past segments), oldest first; no rows without attention."""
        (weights, lags), future_segments, past_count = self._attention, self._future_segments, len(self._segment_lags)
        # A lag that is out of reach falls into an extra segment, which is dropped.
        bins = np.searchsorted(self._segment_lags[::-1], lags) + future_segments[:, None] * (past_count + 1)
        shape = future_segments[-1] + 1, past_count + 1
        pooled = pool_weights(weights, bins, shape[0] * shape[1]).reshape(-1, *shape)[..., -2::-1]
        return normalize_weights(pooled * self._started_mask[: len(weights), None])

    @property
    def mean_weights(self) -> np.ndarray:
        """`weights` averaged over the forecast steps: (origins, past segments)."""
        return normalize_weights(np.bincount(self._future_segments) @ self.weights)

    @property
    def segment_counts(self) -> np.ndarray:
        """The number of past segments of each origin that are not all padding."""
        return self._started_mask.sum(1)

    def _describe_peak(self) -> str:
        """Lags are counted from the cutoff and from each forecast step, since "last week" moves with the latter."""
        plan, calendar, (weights, lags) = self.model.plan, self.panel.calendar, self._attention
        weights = weights * (lags <= self._histories[0][:, None, None] + plan.segment - 1)
        moving_lags = lags + np.arange(plan.gap, plan.output_length)[:, None]
        profiles = [
            normalize_weights(np.bincount(np.ravel(each_lags), each_weights.mean(0).ravel()))
            for each_lags, each_weights in ((self._segment_lags, self.mean_weights), (moving_lags, weights))
        ]
        profile, segment_count = max(profiles, key=np.max), self.segment_counts.mean()
        lag, peak = int(profile.argmax()), profile.max()
        if segment_count > 1 and peak * segment_count < MIN_PEAK_RATIO:
            window = format_duration(round(segment_count) * plan.segment, calendar).removeprefix("1 ")
            return translate(t"Attention is spread about evenly over the last {window}.")
        period = format_lag(lag, 1 if lag % plan.segment else plan.segment, calendar)
        return translate(t"Attention leans most on {period} ({peak:.0%} of its weight).")

    def _describe_first_step(self) -> str:
        table = self.attention_by_date
        rows = table[table["step"] == table["step"][0]][:SUMMARY_DATE_COUNT]
        date = format_timestamp(table["forecast_ds"][0])
        dates = ", ".join(f"{format_timestamp(row.ds)} ({row.weight:.0%})" for row in rows.itertuples())
        return translate(t"The forecast for {date} draws most on {dates}.")

    @cached_property
    def _inputs(self) -> Panel:
        """The panel as a forecast reads it: without closed and excluded rows."""
        return self.model.effects.mask_panel(self.panel)

    @_cache_part
    def _attention(self) -> tuple[np.ndarray, np.ndarray]:
        return compute_attention(self.model, self._inputs, self.origins)

    @_cache_part
    def _masking_effects(self) -> np.ndarray:
        effects, started_mask = np.zeros(self._started_mask.shape), self._started_mask.any(0)
        if len(lags := self._segment_lags[started_mask]):
            mask_count = min(len(lags), MAX_PRETRAINED_MASKS if self.model.leader_name else MAX_MASKS)
            effects[:, started_mask] = compute_masking_effects(self.model, self._inputs, self.origins, lags, mask_count)
        return effects

    @cached_property
    def _future_segments(self) -> np.ndarray:
        """The index of each forecast step's segment, from 0."""
        plan = self.model.plan
        return np.arange(plan.gap, plan.output_length) // plan.segment - plan.gap // plan.segment

    @cached_property
    def _segment_lags(self) -> np.ndarray:
        """The lag of each past segment's first step, oldest first."""
        plan, lags = self.model.plan, self._attention[1]
        lags = np.append(np.arange(1, plan.windows[-1] + 1), lags[lags <= self.model.context_length])
        return np.unique(-(-lags // plan.segment))[::-1] * plan.segment

    @cached_property
    def _histories(self) -> tuple[np.ndarray, np.ndarray]:
        """For each origin, the steps since its window's first value, and the steps skipped after its last."""
        lengths, skipped = [np.zeros(0, int)], [np.zeros(0, int)]
        for chunk in self.model.split_origins(self.origins):
            windows = self.model.cut_windows(self._inputs, chunk)
            lengths.append(np.logical_or.accumulate(~windows.history.isnan().numpy(), 1).sum(1))
            skipped.append(windows.skipped.numpy().astype(int))
        return np.concatenate(lengths), np.concatenate(skipped)

    @property
    def _started_mask(self) -> np.ndarray:
        """Whether the series had started by the end of each segment: (origins, past segments)."""
        return self._segment_lags - self.model.plan.segment < self._histories[0][:, None]

    def _build_weight_table(self, weights: np.ndarray, **constants: object) -> pd.DataFrame:
        """An origin has no rows if all the dates that it could attend to precede its series."""
        table = self._build_segment_table("weight", np.where(weights.any(1)[:, None], weights, np.nan), **constants)
        return table.dropna(subset="weight", ignore_index=True)

    def _build_segment_table(self, column: str, values: np.ndarray, **constants: object) -> pd.DataFrame:
        """`values` is (origins, segments), for the newest segments."""
        newest = slice(-values.shape[1], None)
        origins, segments = np.nonzero(self._started_mask[: len(values), newest])
        table = self._build_table(origins, self._segment_lags[newest][segments] + self._histories[1][origins])
        return table.assign(**constants, **{column: values[origins, segments]})

    def _build_table(self, origin_indices: np.ndarray, lags: np.ndarray) -> pd.DataFrame:
        panel, positions = self.panel, self.panel.to_positions(self.origins)[origin_indices]
        keys = {} if panel.ids is None else {"unique_id": panel.ids[self.origins.series[origin_indices]]}
        cutoffs, timestamps = (panel.calendar.to_timestamps(positions - steps) for steps in (1, lags))
        return pd.DataFrame(keys | {"cutoff": cutoffs, "lag": lags, "ds": timestamps})
