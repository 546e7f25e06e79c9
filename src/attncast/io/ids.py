"""Series ids: one label from the id columns, and the saved id that a differently spelled one stands for."""

import re
from collections import defaultdict
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.io.names import normalize_name
from attncast.io.schema import ID_SEPARATOR
from attncast.io.table import RawTable, is_text


class SeriesKeys(NamedTuple):
    series: np.ndarray  # each row's index into the labels of `parts`
    parts: dict[str, pd.Index]  # by id column, the label of each series


def extract_keys(table: RawTable, names: list[str]) -> SeriesKeys:
    """Remove the id columns `names` from `table`, and number their distinct combinations."""
    series = np.zeros(len(table.row_numbers), int)
    parts: dict[str, pd.Index] = {}
    for name in names:
        codes, labels = _factorize_column(table.columns.pop(name), name, table.from_file)
        series, pairs = pd.factorize(series * len(labels) + codes) if parts else (codes, range(len(labels)))
        previous, own = np.divmod(pairs, len(labels))
        parts = {key: part.take(previous) for key, part in parts.items()} | {name: labels.take(own)}
    return SeriesKeys(series, parts)


def _factorize_column(column: pd.Series, name: str, from_file: bool) -> tuple[np.ndarray, pd.Index]:
    """Labels that differ only in whitespace or Unicode form are one. A file's become integers if that is lossless."""
    codes, labels = pd.factorize(column)
    blank_code = np.flatnonzero(labels == "").max(initial=-1) if from_file else -1
    if (is_blank := (codes < 0) | (codes == blank_code)).any():
        row = column.index[is_blank][0]
        raise DataError(t"{name!r} tells the series apart, but row {row:,} has none. Fill it in.")
    if not is_text(column):
        return codes, labels
    merged = pd.factorize(pd.Index([" ".join(normalize("NFKC", str(label)).split()) for label in labels.tolist()]))[0]
    by_frequency = np.argsort(-np.bincount(codes), kind="stable")
    labels = labels.take(by_frequency[np.unique(merged[by_frequency], return_index=True)[1]])
    if from_file:
        labels = pd.Index(labels.tolist()).astype(str).str.strip()
        labels = labels.astype(np.int64) if labels.str.fullmatch(r"0|[1-9][0-9]{0,17}").all() else labels
    return merged[codes], labels


def merge_case_variants(keys: SeriesKeys, timestamps: pd.Index) -> SeriesKeys:
    """Ids such as North and NORTH are one series, by its most frequent spelling, unless they share a timestamp."""
    groups = pd.factorize(pd.Index([ID_SEPARATOR.join(row).casefold() for row in _list_parts(keys)]))[0]
    is_variant = np.bincount(groups)[groups] > 1
    if not is_variant.any():
        return keys
    rows = pd.DataFrame({"series": keys.series, "timestamp": timestamps})[is_variant[keys.series]].drop_duplicates()
    rows["group"], spellings = groups[rows["series"]], np.arange(len(groups))
    for _, group in rows.groupby("group"):
        if group["timestamp"].is_unique:
            spellings[group["series"]] = group["series"].mode()[0]
    kept, merged = np.unique(spellings, return_inverse=True)
    return SeriesKeys(merged[keys.series], {name: labels.take(kept) for name, labels in keys.parts.items()})


def join_keys(keys: SeriesKeys) -> tuple[np.ndarray, pd.Index | None]:
    """Each row's index into the sorted ids, and those ids."""
    if not keys.parts:
        return keys.series, None
    labels, *others = keys.parts.values()
    if others:
        labels = pd.Index([ID_SEPARATOR.join(row) for row in _list_parts(keys)])
        for label in labels[labels.duplicated()]:
            raise DataError(t"Two series would both be named {label!r}. Remove the {ID_SEPARATOR!r} from their ids.")
    order, ids = pd.factorize(labels, sort=True)
    return order[keys.series], ids


def list_ambiguous_ids(keys: SeriesKeys) -> dict[str, list[str]]:
    """The parts of each id that splitting it would not give back."""
    rows = _list_parts(keys) if len(keys.parts) > 1 else []
    return {ID_SEPARATOR.join(row): row for row in rows if ID_SEPARATOR in "".join(row)}


def _list_parts(keys: SeriesKeys) -> list[list[str]]:
    return [list(row) for row in zip(*(part.astype(str).tolist() for part in keys.parts.values()), strict=True)]


def respell_ids(ids: pd.Index, saved_ids: pd.Index) -> pd.Index:
    """Replace each unknown id by the saved one that differs only in case, whitespace, dashes or padding zeros.

    A spreadsheet turns 001 into 1. A saved id that `ids` also holds is a different series.
    """
    if ids.dtype == saved_ids.dtype and ids.equals(saved_ids):
        return ids
    given, saved = ids.astype(str), saved_ids.astype(str)
    spellings = defaultdict(list)
    unknown = given.difference(saved)
    for label in saved.difference(given) if len(unknown) else ():
        spellings[_normalize_id(label)].append(label)
    replacements: dict[str, str] = {}
    for label in unknown:
        matches = spellings.get(_normalize_id(label), [])
        if len(matches) > 1:
            names = format_list(matches, "or")
            raise DataError(t"The id {label!r} could be the model's {names}. Write it exactly as the model has it.")
        if matches:
            replacements[label] = spellings.pop(_normalize_id(label))[0]
    if not replacements:
        return ids
    originals = dict(zip(saved, saved_ids, strict=True))
    return pd.Index([originals.get(replacements.get(label, label), label) for label in given])


def _normalize_id(label: str) -> str:
    text = re.sub("[‐-―−]", "-", normalize_name(label)).removeprefix("'")
    return re.sub(r"(?<![\d.])0+(?=\d)|\.0+(?=/|$)|(?<=\.\d)0+(?=/|$)", "", text)
