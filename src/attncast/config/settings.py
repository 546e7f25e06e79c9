"""The settings of a forecaster, in the groups that `--help` and the reference page show."""

import os
from collections.abc import Mapping
from pathlib import Path
from string.templatelib import Template
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from attncast.config.presets import expand_presets
from attncast.errors import DataError
from attncast.translation import Language, translate

MAX_HORIZON = 10_000
MAX_WINDOW = 20_000
MAX_LENGTH_COUNT = 32  # of seasons, and of windows
MAX_SQUARED_SIZE = 2 * 2048**2  # summed over the layers: about 70 million weights
DEFAULT_SPLIT = (70, 15, 15)


def _wrap_scalar(value: Any) -> Any:
    return (value,) if isinstance(value, str | int | float) else value


def _format_cell(value: Any) -> str | None:
    return None if value is None else str(value)


def _flatten_periods(value: Any) -> Any:
    """(start, end), or a list of such pairs, as one tuple of text."""
    if not isinstance(value, list | tuple):
        return (str(value),)
    return tuple(timestamp for item in value for timestamp in _flatten_periods(item))


def _normalize_table(value: Any) -> Any:
    """A path as absolute text, and any table as columns of text, which a model file can hold."""
    if value is None or isinstance(value, str | os.PathLike):
        return value and str(Path(value).expanduser().absolute())
    import narwhals

    table = narwhals.from_native(value, eager_only=True, pass_through=True)
    if isinstance(table, narwhals.DataFrame):
        table = {
            column.name: [None if is_null else cell for cell, is_null in zip(column, column.is_null(), strict=True)]
            for column in table.iter_columns()
        }
    if not (isinstance(table, Mapping) and all(isinstance(column, list | tuple) for column in table.values())):
        raise DataError("Give a file path, a table, or a dict with a list for each column.")
    return {str(name): list(map(_format_cell, column)) for name, column in table.items()}


_ONE_OR_MORE = BeforeValidator(_wrap_scalar)
Names = Annotated[tuple[str, ...], _ONE_OR_MORE]
Lengths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=MAX_WINDOW)], ...], _ONE_OR_MORE, Field(max_length=MAX_LENGTH_COUNT)
]
Sizes = Annotated[tuple[Annotated[int, Field(ge=1, le=2048)], ...], _ONE_OR_MORE, Field(max_length=8)]
Numbers = Annotated[tuple[float, ...], _ONE_OR_MORE]
Timestamp = Annotated[str | None, BeforeValidator(_format_cell)]
Periods = Annotated[tuple[str, ...], BeforeValidator(_flatten_periods)]
PathOrTable = Annotated[str | dict[str, list[str | None]] | None, BeforeValidator(_normalize_table)]

ModelName = Literal[
    "auto", "pretrained", "linear", "gru", "lstm", "attention-gru", "attention-lstm", "cnn-attention-gru"
]
RecipeName = Literal["attention-gru", "attention-lstm", "gru", "input-attention-gru"]
AttentionName = Literal["none", "additive", "additive-query", "dot", "bilinear", "multihead", "copy", "input"]


def declare_setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class ConfigGroup(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class ForecastSettings(ConfigGroup):
    """Forecast"""

    horizon: int | None = declare_setting(None, "Steps to forecast. Unset: one short season.", ge=1, le=MAX_HORIZON)
    lead: int = declare_setting(1, "How many steps ahead the first forecast lies.", ge=1, le=MAX_HORIZON)
    level: Numbers = declare_setting((80, 95), "Coverage of the intervals, in percent.")
    mean: bool = declare_setting(False, "Add the mean forecast beside the median, as for intermittent demand.")
    floor: float | None = declare_setting(None, "No forecast or interval lies below this value.")
    cap: float | None = declare_setting(None, "No forecast or interval lies above this value.")
    model: ModelName = declare_setting(
        "auto", "The default blend; the pre-trained network, untrained; the linear members; or one named network."
    )
    recipe: RecipeName | None = declare_setting(None, "A tutorial's exact model. Any other setting overrides it.")
    intervals: Literal["conformal", "dropout"] = declare_setting(
        "conformal", "Calibrate intervals on held-out errors, or take them from Monte Carlo dropout."
    )
    seed: int = declare_setting(0, "The same seed gives the same result.", ge=0, lt=2**32)
    language: Language | None = declare_setting(
        None, "The language of messages and reports. Unset: the locale's.", exclude=True
    )


class InputSettings(ConfigGroup):
    """Inputs"""

    season: Lengths = declare_setting((), "Season lengths in steps; 1 for none. Unset: found in the data.")
    window: Lengths = declare_setting((), "Past steps that a network reads. Several give an ensemble.")
    window_seasons: int | None = declare_setting(None, "The window in short seasons, if `window` is unset.", ge=1)
    hourly_window: int | None = declare_setting(
        None, "The window for hourly data, if `window` is unset.", ge=1, le=MAX_WINDOW
    )
    segment: int | None = declare_setting(
        None, "Steps that a network reads at a time; 1 reads single steps.", ge=1, le=MAX_WINDOW
    )
    future: Names = declare_setting((), "Columns whose values are known ahead.")
    past: Names = declare_setting((), "Columns whose values are known only for the past.")
    static: Names = declare_setting((), "Columns that hold one value for each series.")
    categorical: Names = declare_setting((), "Covariates whose numbers are labels. Text columns always are.")
    holidays: str | None = declare_setting(None, "Country of the public holidays, such as US, or DE-BY for a region.")
    events: PathOrTable = declare_setting(
        None, "A file or table of named dates or date ranges, such as promotions and closures."
    )
    exclude: Periods = declare_setting((), "The start and end of each period to keep out of training.")
    calendar: bool = declare_setting(True, "Use the time of day, the weekday and the day of the year.")
    hints: bool = declare_setting(True, "Show the networks what each step usually looks like, going by earlier cycles.")
    scaling: Literal["window", "minmax", "minmax-symmetric", "standard", "robust"] = declare_setting(
        "window", "Scale each window on its own, or by the training part: to (0, 1), to (-1, 1), and so on."
    )
    log: bool | None = declare_setting(None, "Model the logarithm. Unset: where the spread grows with the level.")
    difference: bool = declare_setting(False, "Networks read and forecast the changes between steps.")
    fill: Literal["seasonal", "linear", "forward", "zero", "skip"] = declare_setting(
        "seasonal", "How gaps are filled. `zero`: an absent step is 0. `skip`: windows with gaps are not trained on."
    )
    mark_gaps: bool = declare_setting(True, "Tell the networks which values were filled.")
    outliers: Literal["keep", "sigma", "robust"] = declare_setting(
        "keep", "Clip a window's values at three standard deviations, or at three robust ones."
    )
    smooth: int = declare_setting(1, "Width of a trailing moving average over each window.", ge=1, le=MAX_WINDOW)
    split: Numbers = declare_setting(
        DEFAULT_SPLIT, "Shares of the training, validation and test parts. With two, training includes validation."
    )
    test_start: Timestamp = declare_setting(None, "The first timestamp of the test part, in place of its share.")
    gap: int = declare_setting(0, "Rows left unused between the parts.", ge=0)
    stride: int = declare_setting(1, "Steps between training windows.", ge=1)
    last: int | None = declare_setting(None, "Use only this many of each series' newest rows.", ge=1)


class NetworkSettings(ConfigGroup):
    """Network"""

    cell: Literal["lstm", "gru"] = declare_setting("lstm", "The recurrent cell.")
    hidden: Sizes = declare_setting((24,), "Units in every recurrent layer, or one size for each layer.")
    layers: int | None = declare_setting(None, "Recurrent layers. Unset: one for each hidden size.", ge=1, le=8)
    head: Sizes = declare_setting((64,), "Sizes of the head's hidden layers. With none, the head is linear.")
    dropout: float = declare_setting(0.0, "Dropout between layers and after attention.", ge=0, lt=1)
    bidirectional: bool = declare_setting(False, "Read the past window in both directions.")
    convolution: bool = declare_setting(False, "Run a convolution branch beside the recurrent one.")
    attention: AttentionName = declare_setting("copy", "How the network weighs the past.")
    heads: int = declare_setting(4, "Heads of `multihead` attention.", ge=1, le=64)
    scaled: bool = declare_setting(False, "Divide additive or bilinear scores by the root of the size.")
    join: bool = declare_setting(True, "Join the attention's context with the last state.")
    entropy: float = declare_setting(0.0, "Penalty that keeps attention from collapsing onto one step.", ge=0)
    strategy: Literal["direct", "recursive", "seq2seq"] = declare_setting("direct", "How many steps are forecast.")
    noise: float = declare_setting(0.0, "Noise on the values fed back while training, in scaled units.", ge=0)
    teacher_forcing: float = declare_setting(0.5, "How often `seq2seq` is fed the truth in training.", ge=0, le=1)

    @property
    def layer_sizes(self) -> tuple[int, ...]:
        """Units in each recurrent layer."""
        return self.hidden * (self.layers or 1) if len(self.hidden) == 1 else self.hidden

    @model_validator(mode="after")
    def _validate_network(self) -> Self:
        hidden, attention = list(self.hidden), self.attention
        _validate_rules(
            (not hidden, t"hidden needs at least one size."),
            (
                len(hidden) > 1 and self.layers not in (None, len(hidden)),
                t"layers={self.layers} does not match the number of sizes in hidden={hidden}.",
            ),
            (
                attention == "multihead" and any(size % self.heads for size in hidden[-1:]),
                t"heads={self.heads} must divide the last size in hidden={hidden}.",
            ),
            (
                sum(size**2 for size in self.layer_sizes) * (1 + self.bidirectional) > MAX_SQUARED_SIZE,
                t"hidden={hidden} with layers={self.layers} makes too large a network. Use fewer units or layers.",
            ),
            (self.entropy > 0 and attention == "none", t"entropy={self.entropy} needs attention, not attention=none."),
            (
                self.scaled and attention in ("none", "copy"),
                t"scaled goes with additive or bilinear attention, not with attention={attention}.",
            ),
            (
                self.noise > 0 and self.strategy == "direct",
                t"noise={self.noise} needs a strategy that feeds values back: recursive or seq2seq.",
            ),
        )
        return self


class TrainingSettings(ConfigGroup):
    """Training"""

    loss: Literal["quantile", "mse", "mae", "huber"] = declare_setting("quantile", "What training minimises.")
    rate: float = declare_setting(8e-3, "Adam's learning rate, at its peak.", gt=0)
    weight_decay: float = declare_setting(0.05, "Decoupled weight decay.", ge=0)
    batch: int | None = declare_setting(None, "Windows in a step. Unset: by the data's size.", ge=1, le=65_536)
    shuffle: bool = declare_setting(True, "Take training windows in random order.")
    schedule: Literal["one-cycle", "plateau", "step", "constant"] = declare_setting(
        "one-cycle", "How the rate changes."
    )
    decay: float = declare_setting(0.5, "Factor by which `plateau` and `step` cut the rate.", gt=0, le=1)
    decay_after: int = declare_setting(5, "Flat epochs before `plateau` cuts; epochs between `step`'s cuts.", ge=1)
    warmup: float = declare_setting(0.1, "Share of training over which the rate rises from zero.", ge=0, lt=1)
    clip: float = declare_setting(1.0, "Largest gradient norm; 0 for no clipping.", ge=0)
    epochs: int | None = declare_setting(None, "Most passes over the training windows.", ge=1)
    steps: int | None = declare_setting(None, "Most training steps. Unset, with no epochs: by the data's size.", ge=1)
    time_limit: float | None = declare_setting(None, "Most seconds of training. Results then vary by machine.", gt=0)
    patience: int | None = declare_setting(None, "Stop after this many epochs without a gain on validation.", ge=1)
    min_gain: float = declare_setting(0.0, "The least fall in validation loss that counts as a gain.", ge=0)
    device: Literal["auto", "cpu", "cuda"] = declare_setting("auto", "Where to train. `auto`: CUDA where it pays.")
    verbose: bool = declare_setting(False, "Print each epoch's losses and rate.")


class Settings(TrainingSettings, NetworkSettings, InputSettings, ForecastSettings):
    """Every setting. A recipe and a named model supply defaults, which given values override."""

    _expand_presets = model_validator(mode="before")(expand_presets)

    @property
    def test_fraction(self) -> float:
        return self.split[-1] / sum(self.split)

    @property
    def validation_fraction(self) -> float:
        """The validation part's fraction of the rows before the test part."""
        training, validation, _ = self.split if len(self.split) == 3 else DEFAULT_SPLIT
        return validation / (training + validation)

    @property
    def is_ensemble(self) -> bool:
        return self.model in ("auto", "linear")

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        validate_levels(self.level)
        covariates = [name.strip().casefold() for name in self.future + self.past + self.static]
        uses_dropout = self.intervals == "dropout"
        _validate_rules(
            (
                len(self.split) not in (2, 3) or min(self.split[:-1]) <= 0 or self.split[-1] < 0,
                t"split takes shares such as 80 20 or 70 15 15, of which only the last may be 0, not {self.split}.",
            ),
            (
                self.floor is not None and self.cap is not None and self.floor >= self.cap,
                t"floor={self.floor} must be below cap={self.cap}.",
            ),
            (len(self.exclude) % 2, t"exclude takes a start and an end for each period."),
            (self.epochs and self.steps, t"epochs={self.epochs} and steps={self.steps} both limit training: give one."),
            (uses_dropout and not self.dropout, t"intervals=dropout needs dropout above 0."),
            (
                uses_dropout and (self.is_ensemble or self.model == "pretrained"),
                t"intervals=dropout needs one named network, not model={self.model}.",
            ),
            (len(set(covariates)) < len(covariates), t"A column may appear only once in future, past and static."),
            (
                any(name.strip().casefold() not in covariates for name in self.categorical),
                t"Every categorical column must also be named in future, past or static.",
            ),
            (
                any(window % (self.segment or 1) for window in self.window),
                t"Every window must be a multiple of segment={self.segment}.",
            ),
        )
        return self


SETTING_GROUPS = (ForecastSettings, InputSettings, NetworkSettings, TrainingSettings)


def _validate_rules(*rules: tuple[object, Template]) -> None:
    """Raise one error with the message of each (is_violated, message) pair that is violated."""
    if messages := [translate(message) for is_violated, message in rules if is_violated]:
        raise DataError(" ".join(messages))


def validate_levels(levels: tuple[float, ...]) -> None:
    for level in levels:
        if not 1 <= level <= 99.9999:
            raise DataError(t"level is a percentage from 1 to 99.9999, such as 90, not {level:g}.")
