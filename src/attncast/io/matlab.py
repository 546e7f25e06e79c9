"""Reads the numeric variables of a MATLAB .mat file."""

import io
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from attncast.config.read_options import ReadOptions
from attncast.errors import AmbiguityError, DataError
from attncast.formatting import format_list
from attncast.io.names import find_column, is_time_name


def parse_matlab(data: bytes, options: ReadOptions) -> pd.DataFrame:
    arrays = dict(_find_numeric_arrays(_load_variables(data)))
    if not arrays:
        raise DataError(
            "This .mat file has no numeric vector or matrix, and objects such as tables and strings cannot be read. "
            "In MATLAB, run x = table2array(T); save('data.mat', 'x', '-v7'), or writetable(T, 'data.csv')."
        )
    for selector in (options.sheet, options.target if options.target in list(arrays) else None):
        if isinstance(selector, str | int):
            selected = find_column(selector, arrays, noun="variable")
            shape = arrays[selected].shape[:1]
            arrays = {n: a for n, a in arrays.items() if n == selected or (is_time_name(n) and a.shape == shape)}
    if len({len(array) for array in arrays.values()}) != 1:
        variables = format_list(arrays)
        raise AmbiguityError(
            t"The variables {variables} differ in length. Choose one with --sheet.", "sheet", [*arrays]
        )
    frames = [
        pd.DataFrame({name: array} if array.ndim == 1 else {f"{name} {n}": c for n, c in enumerate(array.T, 1)})
        for name, array in arrays.items()
    ]
    return pd.concat(frames, axis=1)


def _load_variables(data: bytes) -> dict[str, Any]:
    from scipy.io import loadmat

    if data.startswith(b"MATLAB 7.3"):
        raise DataError("This .mat file is in the v7.3 format. Save it again with save(..., '-v7').")
    try:
        with warnings.catch_warnings(action="ignore"):
            return dict(loadmat(io.BytesIO(data)))
    except Exception as error:  # scipy raises many unrelated types for a truncated file
        raise DataError(t"This .mat file is damaged or incomplete ({error}). Save it again.") from error


def _find_numeric_arrays(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield vectors and matrices, also from scalar structs. Names like __function_workspace__ are internal."""
    for name, value in variables.items():
        if name.startswith("__") or type(value) is not np.ndarray:  # objects are subclasses of ndarray
            continue
        if value.dtype.names and value.size == 1:
            yield from _find_numeric_arrays(dict(zip(value.dtype.names, value.item(), strict=True)), f"{prefix}{name}.")
        elif value.dtype.kind in "fiu" and value.size > 1 and np.squeeze(value).ndim <= 2:
            yield prefix + name, np.squeeze(value)
