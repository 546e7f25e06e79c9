"""The models of a study: from names, recipes and the user's own objects, crossed with the varied settings."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from attncast.config.options import resolve_options
from attncast.config.presets import MODEL_PRESETS
from attncast.config.settings import ModelName, RecipeName, Settings
from attncast.config.validation import validate_config
from attncast.errors import DataError, MissingExtraError, import_extra
from attncast.evaluation.comparison.regressors import REGRESSOR_NAMES, build_regressor, list_seed_parameters
from attncast.evaluation.comparison.statistical import STATISTICAL_MODELS, import_statsforecast, is_statistical
from attncast.evaluation.folds import Folds
from attncast.translation import translate

type Models = str | Sequence[str] | Mapping[str, Any]
type Vary = str | Sequence[str] | Mapping[str, Any]

DEFAULT_MODELS = ("linear", *STATISTICAL_MODELS, "gru", "lstm", "attention-gru", "attention-lstm", "auto")
BASELINE_NAMES = ("naive", "seasonal-naive", "median")  # always compared
OWN_MODELS = (*get_args(ModelName), *(f"recipe:{name}" for name in get_args(RecipeName)))
RESERVED_NAMES = ("unique_id", "ds", "cutoff", "y", "mean", *BASELINE_NAMES)  # columns of the forecast table
TEST_SETTINGS = ("horizon", "lead", "split", "test_start", "gap", "last")  # they change the rows that are scored
MAX_COMBINATIONS = 1000


class Candidate(NamedTuple):
    """One row of the comparison."""

    name: str
    model: Any  # None for attncast's own; a built-in name; a regressor; or a table of forecasts
    variation: dict[str, Any]  # the varied settings, as the tables show them
    settings: Settings

    @property
    def label(self) -> str:
        return format_label(self.name, self.variation)

    def list_seeds(self, seed_count: int, folds: Folds) -> list[int | None]:
        """[None] for a model whose fit is not random."""
        if self.model is None:
            is_random = self.settings.model not in ("linear", "pretrained") and (
                self.settings.model != "auto" or folds.trains_networks(self.settings)
            )
        else:
            is_random = is_regressor(self.model) and bool(list_seed_parameters(build_regressor(self.model)))
        return [(self.settings.seed + offset) % 2**32 for offset in range(seed_count)] if is_random else [None]


def format_label(name: str, variation: Mapping[str, Any]) -> str:
    return " ".join([name, *(f"{setting}={value}" for setting, value in variation.items())])


def is_forecaster(model: Any) -> bool:
    return isinstance(getattr(model, "settings", None), Settings)


def is_regressor(model: Any) -> bool:
    return model in REGRESSOR_NAMES if isinstance(model, str) else hasattr(model, "fit") and not is_forecaster(model)


def is_table(model: Any) -> bool:
    return not isinstance(model, str) and not hasattr(model, "fit")


def resolve_models(models: Models) -> tuple[dict[str, Any], list[str]]:
    """The models by name, and a note on any that are skipped because an extra is missing."""
    if isinstance(models, Mapping):
        resolved = {str(name): model for name, model in models.items()}
    else:
        words = [models] if isinstance(models, str) else list(models)
        if not all(isinstance(word, str) for word in words):
            raise DataError("models takes names, or a dict of names to a Forecaster, a regressor or a table.")
        resolved = {name: name for name in " ".join(words).lower().replace(",", " ").split()}
    known_names, missing_extras = (*BASELINE_NAMES, *STATISTICAL_MODELS, *REGRESSOR_NAMES, *OWN_MODELS), {}
    for name, model in list(resolved.items()):
        if isinstance(model, str) and model not in known_names:
            choices = ", ".join(known_names)
            raise DataError(t"There is no model named {model!r}. Choose from: {choices}.")
        if isinstance(model, str) and model in BASELINE_NAMES:
            del resolved[name]
        elif name in RESERVED_NAMES or name.startswith("seasonal-naive-"):
            raise DataError(t"{name!r} is a column of the comparison's forecasts. Give that model another name.")
        elif error := _find_missing_extra(model):
            missing_extras[name] = error
    if missing_extras and len(missing_extras) == len(resolved):
        raise next(iter(missing_extras.values()))
    notes = []
    for reason in dict.fromkeys(map(str, missing_extras.values())):
        names = ", ".join(name for name, error in missing_extras.items() if str(error) == reason)
        notes.append(translate(t"Skipped: {names}. {reason}"))
    return {name: model for name, model in resolved.items() if name not in missing_extras}, notes


def parse_vary(vary: Vary) -> dict[str, list[Any]]:
    """Each varied setting's values. As text, `hidden=32,64/32,none` is 32, (64, 32) and unset."""
    if not isinstance(vary, Mapping):
        pairs = [text.partition("=") for text in ([vary] if isinstance(vary, str) else vary)]
        vary = {}
        for name, _, text in pairs:  # a setting that is named twice takes both lists
            vary[name] = f"{vary.get(name, '')},{text}"
    parsed = {}
    for given_name, values in vary.items():
        name = given_name.strip().replace("-", "_")
        if isinstance(values, str):
            values = [word.strip() for word in values.split(",") if word.strip()]
        if name in ("model", "recipe"):
            raise DataError(t"vary cannot take {name}: name the models in `models`, such as gru or recipe:gru.")
        if not isinstance(values, Iterable) or not (items := list(values)):
            raise DataError(t"vary needs values for {name!r}, as in window=48,168.")
        if name not in Settings.model_fields:
            validate_config(Settings, {name: items[0]})  # raises, with the nearest name
        parsed[name] = [_parse_value(name, value) for value in items]
    return parsed


def list_combinations(vary: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    combinations = list(itertools.islice(itertools.product(*vary.values()), MAX_COMBINATIONS + 1))
    if len(combinations) > MAX_COMBINATIONS:
        raise DataError(t"vary gives over {MAX_COMBINATIONS:,} combinations of settings.")
    return [dict(zip(vary, values, strict=True)) for values in combinations]


def build_candidates(
    models: Mapping[str, Any], settings: Settings, test_changes: Mapping[str, Any], changes: Sequence[Mapping[str, Any]]
) -> list[Candidate]:
    """Each model with each of `changes`, on the test that `settings` defines. `test_changes` are in it already."""
    candidates = {}
    for name, model in models.items():
        reads_settings = not (is_table(model) or is_statistical(model))
        is_own = is_forecaster(model) or (isinstance(model, str) and model in OWN_MODELS)
        for change in changes if reads_settings else [{}]:
            try:
                own = _build_settings(model if is_own else "auto", settings, change)
            except DataError as error:
                label = format_label(name, change)
                raise DataError(t"{label}: {error}") from None
            candidate = Candidate(name, None if is_own else model, format_values(own, [*change, *test_changes]), own)
            candidates[candidate.label] = candidate
    return list(candidates.values())


def format_values(settings: Settings, names: Iterable[str]) -> dict[str, Any]:
    """These settings as table cells, spelled as `parse_vary` reads them."""

    def format_value(value: Any) -> Any:
        if not isinstance(value, tuple):
            return "none" if value is None else value
        parts = [int(part) if isinstance(part, float) and part.is_integer() else part for part in value]
        return parts[0] if len(parts) == 1 else "/".join(map(str, parts)) or "none"

    return {name: format_value(getattr(settings, name)) for name in names}


def _parse_value(name: str, value: Any) -> Any:
    default = Settings.model_fields[name].default
    if value is None or (isinstance(value, str) and value.lower() == "none"):
        return () if isinstance(default, tuple) else "none" if name == "attention" else None
    return value.split("/") if isinstance(default, tuple) and isinstance(value, str) else value


def _find_missing_extra(model: Any) -> MissingExtraError | None:
    try:
        if is_regressor(model):
            import_extra("sklearn", "baselines")
        elif is_statistical(model):
            import_statsforecast()
    except MissingExtraError as error:
        return error
    return None


def _build_settings(model: Any, settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """The study's `settings` for one of attncast's models, without the values that would turn it into another."""
    given = settings.model_dump(exclude_unset=True, exclude={"model", "recipe"})
    if is_forecaster(model):
        own = model.get_params()
        if own.get("steps") or own.get("epochs"):
            given = {name: value for name, value in given.items() if name not in ("steps", "epochs")}
        test = {name: getattr(settings, name) for name in TEST_SETTINGS if name != "split"}
        return resolve_options(given | own | test | dict(changes))[0]
    if model.startswith("recipe:"):
        return validate_config(Settings, {**given, "recipe": model.removeprefix("recipe:"), **changes})
    preset = MODEL_PRESETS.get(model, {})
    excluded = set(preset) | {"convolution"} if preset else {"intervals"}
    if preset.get("attention") == "none" or settings.attention == "none":
        excluded |= {"attention", "entropy", "scaled"}
    else:
        excluded -= {"attention"}
    values = {name: value for name, value in given.items() if name not in excluded}
    return validate_config(Settings, {**values, "model": model, **changes})
