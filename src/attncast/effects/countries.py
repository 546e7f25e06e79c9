"""Infers the country whose public holidays match the days that stand out in the residuals."""

import numpy as np
import torch

from attncast.data.holidays import get_holiday_days
from attncast.effects.discovery import score_days
from attncast.effects.regression import Regression

# Roughly by the size of the economy. A country's prior probability is inversely proportional to its rank.
# England stands for the United Kingdom, whose nationwide calendar lacks Easter Monday and the August bank holiday.
COUNTRIES = (
    "US", "CN", "DE", "IN", "JP", "GB-ENG", "FR", "BR", "IT", "CA", "ES", "RU", "KR", "AU", "MX", "ID",
    "NL", "TR", "PL", "SA", "CH", "TW", "BE", "AR", "SE", "IE", "AT", "SG", "TH", "IL", "NO", "VN",
    "AE", "PH", "MY", "BD", "DK", "CO", "ZA", "HK", "RO", "EG", "PK", "CL", "CZ", "FI", "PT", "IR",
    "NG", "PE", "KZ", "GR", "NZ", "HU", "UA", "MA", "KE", "SK", "BG", "HR", "LK", "RS", "LT", "SI",
)  # fmt: skip
MIN_LOG_ODDS = 3.0  # of a country, against no holidays
MIN_DAY_COUNT, MAX_DAY_COUNT = 28, 1461
SHARED_DAYS = range(-8, 2)  # from 1 January: so many countries rest on these days that they identify none


def match_country(regression: Regression) -> str | None:
    """A value for the setting `holidays`, such as "DE"; None unless the evidence is strong."""
    day_indices, daily_scores = score_days(regression)
    days = regression.sample.day_calendar.days[day_indices[-MAX_DAY_COUNT:]]
    (level, level_roots), (rest_day, rest_day_roots) = np.array(daily_scores)[..., -MAX_DAY_COUNT:]
    dates = (days - SHARED_DAYS.start).astype("datetime64[D]")
    is_distinctive = (dates - dates.astype("datetime64[Y]")).astype(int) >= len(SHARED_DAYS)
    is_holiday = np.array([np.isin(days, get_holiday_days(country, days[0], days[-1])) for country in COUNTRIES])
    z_scores = (  # of holidays that shift the level, that resemble the rest day, and that are unusual either way
        np.abs(_compute_z_scores(is_holiday, level, level_roots * is_distinctive)),
        _compute_z_scores(is_holiday, rest_day, rest_day_roots * is_distinctive),
        _compute_z_scores(is_holiday, np.abs(level), (level_roots > 0) * is_distinctive),
    )
    log_odds = np.max(z_scores, 0) ** 2 / 2 - np.log(np.arange(len(COUNTRIES)) + 2)
    return COUNTRIES[log_odds.argmax()] if log_odds.max() >= MIN_LOG_ODDS else None


def _compute_z_scores(is_holiday: np.ndarray, scores: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """For each row of `is_holiday` (calendars, days), the z-score of its coefficient in a regression of `scores`.

    Ranks keep one outlier from deciding, and removing their AR(1) correlation keeps one unusual week from doing so.
    """
    if (is_informative := roots > 0).sum() < MIN_DAY_COUNT or not np.ptp(scores := scores[is_informative]):
        return np.zeros(len(is_holiday))
    _, indices, counts = np.unique(scores, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - (counts - 1) / 2)[indices]
    scores = torch.special.ndtri(torch.from_numpy(ranks / (len(ranks) + 1))).numpy()
    rows = np.vstack([scores, (is_holiday * roots)[:, is_informative]])
    rows -= rows.mean(1, keepdims=True)
    rows = rows[:, 1:] - max(rows[0, 1:] @ rows[0, :-1] / (rows[0] @ rows[0]), 0) * rows[:, :-1]
    return rows[1:] @ rows[0] / (np.linalg.norm(rows[1:], axis=1) * rows[0].std() + 1e-12)
