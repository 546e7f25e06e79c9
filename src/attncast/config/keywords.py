"""The types of the public keywords. Generated from the settings by `./dev generate`: do not edit."""

# fmt: off
from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict


class ReadKeywords(TypedDict, total=False):
    target: str | int | Sequence[str | int] | None
    time: str | int | Sequence[str | int] | None
    id: str | int | Sequence[str | int] | None
    sheet: str | int | None
    encoding: str | None
    separator: str | None
    header: int | None
    decimal: Literal[".", ","] | None
    day_first: bool | None
    timezone: str | None
    freq: str | None
    aggregate: Literal["mean", "sum", "count", "max", "min", "last"] | None
    available: str | int | None
    missing: Sequence[str] | None
    keep_codes: bool


class TuneKeywords(ReadKeywords, total=False):
    config: str | PathLike[str] | None
    horizon: int | None
    lead: int
    level: float | Sequence[float]
    mean: bool
    floor: float | None
    cap: float | None
    model: Literal["auto", "pretrained", "linear", "gru", "lstm", "attention-gru", "attention-lstm", "cnn-attention-gru"]
    recipe: Literal["attention-gru", "attention-lstm", "gru", "input-attention-gru"] | None
    intervals: Literal["conformal", "dropout"]
    seed: int
    language: Literal["en", "zh"] | None
    season: int | Sequence[int]
    window: int | Sequence[int]
    window_seasons: int | None
    hourly_window: int | None
    segment: int | None
    future: str | Sequence[str]
    past: str | Sequence[str]
    static: str | Sequence[str]
    categorical: str | Sequence[str]
    holidays: str | None
    events: object
    exclude: Sequence[object]
    calendar: bool
    hints: bool
    scaling: Literal["window", "minmax", "minmax-symmetric", "standard", "robust"]
    log: bool | None
    difference: bool
    fill: Literal["seasonal", "linear", "forward", "zero", "skip"]
    mark_gaps: bool
    outliers: Literal["keep", "sigma", "robust"]
    smooth: int
    split: float | Sequence[float]
    test_start: object
    gap: int
    stride: int
    last: int | None
    cell: Literal["lstm", "gru"]
    hidden: int | Sequence[int]
    layers: int | None
    head: int | Sequence[int]
    dropout: float
    bidirectional: bool
    convolution: bool
    attention: Literal["none", "additive", "additive-query", "dot", "bilinear", "multihead", "copy", "input"]
    heads: int
    scaled: bool
    join: bool
    entropy: float
    strategy: Literal["direct", "recursive", "seq2seq"]
    noise: float
    teacher_forcing: float
    loss: Literal["quantile", "mse", "mae", "huber"]
    rate: float
    weight_decay: float
    batch: int | None
    shuffle: bool
    schedule: Literal["one-cycle", "plateau", "step", "constant"]
    decay: float
    decay_after: int
    warmup: float
    clip: float
    epochs: int | None
    steps: int | None
    patience: int | None
    min_gain: float
    device: Literal["auto", "cpu", "cuda"]
    verbose: bool


class ForecasterKeywords(TuneKeywords, total=False):
    time_limit: float | None
