"""Print the median seconds of one forecast by a loaded Chronos-2: `chronos_warm.py FILE HORIZON`."""

import statistics
import sys
import timeit

import pandas as pd
from chronos import BaseChronosPipeline

CONTEXT_LENGTH = 2048

table = pd.read_csv(sys.argv[1], parse_dates=["ds"])[["ds", "y"]][-CONTEXT_LENGTH:].assign(item_id="series")
pipeline = BaseChronosPipeline.from_pretrained("amazon/chronos-2")
options = {"prediction_length": int(sys.argv[2]), "quantile_levels": [0.025, 0.1, 0.5, 0.9, 0.975]}
seconds = timeit.repeat(
    lambda: pipeline.predict_df(table, timestamp_column="ds", target="y", **options), number=1, repeat=11
)
print(statistics.median(seconds[1:]))
