"""Joint sample paths, and the totals, peaks and group sums that are computed from them."""

from attncast.planning.paths import build_paths_table
from attncast.planning.totals import TotalsSpec, build_totals_table

__all__ = ["TotalsSpec", "build_paths_table", "build_totals_table"]
