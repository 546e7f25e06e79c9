"""Building a config object, with one error message that names each invalid keyword and its likely replacement."""

import difflib
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from attncast.config.read_options import ReadOptions
from attncast.config.settings import Settings
from attncast.errors import DataError
from attncast.translation import translate

# What Keras, PyTorch, scikit-learn, Prophet, darts, GluonTS, AutoGluon and Nixtla's libraries call each keyword.
OTHER_SPELLINGS = {
    "horizon": "h prediction_length forecast_horizon output_chunk_length periods fh",
    "window": "input_size context_length input_chunk_length lookback seq_len sequence_length",
    "season": "season_length seasonal_period seasonal_periods seasonality period",
    "level": "interval_width confidence_level",
    "hidden": "hidden_size hidden_dim encoder_hidden_size units",
    "layers": "num_layers n_layers n_rnn_layers",
    "heads": "num_heads n_heads",
    "rate": "learning_rate lr",
    "batch": "batch_size",
    "epochs": "n_epochs num_epochs max_epochs",
    "steps": "max_steps max_iter",
    "seed": "random_state random_seed",
    "scaling": "scaler_type",
    "clip": "gradient_clip_val clipnorm",
    "future": "futr_exog_list future_covariates known_covariates_names regressors exog",
    "past": "hist_exog_list past_covariates",
    "static": "stat_exog_list static_covariates static_features",
    "holidays": "country_holidays country",
    "target": "target_col target_column value_col y",
    "time": "time_col timestamp_column date_col date ds",
    "id": "id_col id_column item_id unique_id",
    "separator": "sep delimiter",
    "sheet": "sheet_name",
    "missing": "na_values",
    "timezone": "tz",
    "freq": "frequency",
}


def validate_config[T: BaseModel](config_class: type[T], values: Mapping[str, Any]) -> T:
    """Build `config_class` from `values`, or raise one DataError that names every invalid key."""
    try:
        return config_class.model_validate(dict(values))
    except ValidationError as error:
        messages = (_describe_error(details, config_class) for details in error.errors())
        raise DataError(" ".join(dict.fromkeys(messages))) from None


def suggest_keyword(name: str, config_class: type[BaseModel] = Settings) -> str | None:
    """The keyword that `name` misspells, or that another library calls `name`."""
    keywords = {spelling: keyword for keyword, names in OTHER_SPELLINGS.items() for spelling in names.split()}
    keywords |= {keyword: keyword for group in (Settings, ReadOptions, config_class) for keyword in group.model_fields}
    matches = difflib.get_close_matches(name.lower(), keywords, n=1, cutoff=0.75)
    return keywords[matches[0]] if matches else None


def _describe_error(details: Any, config_class: type[BaseModel]) -> str:
    reason, value = details["msg"].removeprefix("Value error, "), details["input"]
    if not details["loc"]:
        return reason
    name = str(details["loc"][0])
    if details["type"] != "extra_forbidden":
        reason = _translate_reason(details) or reason.removesuffix(".")
        return translate(t"{name}={value!r}: {reason}.")
    if name in Settings.model_fields:
        return translate(t"{name} is a setting of the model: pass it as Forecaster({name}={value!r}).")
    if keyword := suggest_keyword(name, config_class):
        return translate(t"There is no setting named {name}. Did you mean {keyword}?")
    return translate(t"There is no setting named {name}. help(attncast.Forecaster) lists them all.")


def _translate_reason(details: Any) -> str | None:
    """pydantic's common reasons, which it gives only in English."""
    limit = next(iter(details.get("ctx", {}).values()), None)
    reasons = {
        "greater_than": t"Input should be greater than {limit}",
        "greater_than_equal": t"Input should be greater than or equal to {limit}",
        "less_than": t"Input should be less than {limit}",
        "less_than_equal": t"Input should be less than or equal to {limit}",
        "literal_error": t"Input should be {limit}",
        "int_parsing": t"Input should be a whole number",
        "int_from_float": t"Input should be a whole number",
        "float_parsing": t"Input should be a number",
    }
    return translate(reasons[details["type"]]) if details["type"] in reasons else None
