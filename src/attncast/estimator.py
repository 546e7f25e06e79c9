"""The keyword handling that scikit-learn expects of an estimator, with no import of scikit-learn."""

import copy
import inspect
import textwrap
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from attncast.config.keywords import ForecasterKeywords
from attncast.config.options import read_config, resolve_options
from attncast.config.reference import FIELDS, render_docstring_arguments
from attncast.errors import DataError
from attncast.evaluation.holdout import HoldoutResult
from attncast.pipeline.fit import FitResult
from attncast.runtime import isolate_call


class Estimator:
    """Holds the keywords as given, what they resolve to, and the fitted state."""

    @isolate_call
    def __init__(self, **options: Unpack[ForecasterKeywords]) -> None:
        self._reset_state(dict(options), read_config(options.get("config")))

    @property
    def fitted(self) -> FitResult:
        """The trained model, with the history and the calibration set that it keeps."""
        if self._fitted is None:
            raise DataError("This forecaster has not been fitted. Call fit(data) first, or load a saved model.")
        return self._fitted

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The keywords that were given."""
        return dict(self._keywords)

    def set_params(self, **options: Unpack[ForecasterKeywords]) -> Self:
        """Change keywords. The forecaster must then be fitted again."""
        config = read_config(options["config"]) if "config" in options else self._config
        self._reset_state({**self._keywords, **options}, config)
        return self

    def _reset_state(self, keywords: dict[str, Any], config: dict[str, Any]) -> None:
        self.settings, self.read_options = resolve_options(config | keywords | {"config": None})
        self.notes: list[str] = []
        self._keywords, self._config = keywords, config
        self._given_read_options = self.read_options  # without what a fit infers from its data
        self._fitted: FitResult | None = None
        self._holdout: HoldoutResult | None = None

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self).set_params()

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __repr__(self) -> str:
        changed = {name: value for name, value in self._keywords.items() if not _is_default(name, value)}
        texts = {name: "..." if len(text := repr(value)) > 60 else text for name, value in changed.items()}
        return f"{type(self).__name__}({', '.join(f'{name}={text}' for name, text in texts.items())})"


def document_keywords[T: type[Estimator]](estimator_class: T) -> T:
    """List every setting in the class's docstring and signature, for `help` and a notebook's completion."""
    arguments = textwrap.indent(render_docstring_arguments(), "    ")
    defaults = {"config": None} | {name: field.default for name, field in FIELDS.items()}
    estimator_class.__doc__ = f"{inspect.getdoc(estimator_class)}\n{arguments}"
    estimator_class.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value) for name, value in defaults.items()]
    )
    return estimator_class


def join_target(features: Any, target: Any) -> pd.DataFrame:
    """scikit-learn's `X` and `y` as one table, with the target in column `y`."""
    import narwhals

    frame = narwhals.from_native(features, eager_only=True, pass_through=True)
    try:
        table = frame.to_pandas() if isinstance(frame, narwhals.DataFrame) else pd.DataFrame(features)
    except ValueError:
        raise DataError("With y, data must be a table or an array. To name the target column, pass target=.") from None
    values, row_count = np.asarray(target).ravel(), len(table)
    if len(values) != row_count:
        raise DataError(t"y needs one value for each of the {row_count:,} rows. To name a column, pass target=.")
    return table.assign(y=values)


def _is_default(name: str, value: object) -> bool:
    default = FIELDS[name].default if name in FIELDS else None
    return value is default or (isinstance(value, str | int | float | tuple) and value == default)
