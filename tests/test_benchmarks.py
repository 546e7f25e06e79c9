import runpy
from pathlib import Path

import pandas as pd
import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture(scope="module")
def tables():
    return runpy.run_path(BENCHMARKS / "tables.py")


def test_documented_tables_match_saved_results(tables):
    assert tables["PAGE"].read_text(encoding="utf-8") == tables["render_page"](), "run benchmarks/tables.py"


def test_accuracy_summary_reports_geometric_mean_median_and_worst(tables):
    constants = {"set": "s", "variant": "default", "seasonal_naive": 4.0, "cover80": 0.8, "cover95": 0.9}
    scores = pd.DataFrame({"name": list("abc"), "pinball": [1.0, 1.0, 8.0], "chronos_pinball": 2.0, **constants})
    summary = tables["summarise_accuracy"](scores)["accuracy"]
    assert summary.splitlines()[-1] == "| s | `default` | 3 | 1.000 | 0.500 | 4.000 | 0.500 | 80.0% | 90.0% |"


def test_save_results_replaces_only_rows_with_the_same_keys(tables, tmp_path):
    path = tmp_path / "results.csv"
    tables["save_results"](path, {"job": ["a", "a", "b"], "seconds": [1, 2, 3]}, ["job"])
    tables["save_results"](path, {"job": ["a"], "seconds": [4]}, ["job"])
    assert pd.read_csv(path).to_dict("list") == {"job": ["b", "a"], "seconds": [3, 4]}
