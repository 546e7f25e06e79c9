"""Print a loaded Chronos-Bolt-small's seconds for a panel, extrapolated from a sample: `bolt_warm.py FILE HORIZON`."""

import sys
import time

import pandas as pd
import torch
from chronos import BaseChronosPipeline

SAMPLE_SIZE = 256

table, horizon = pd.read_csv(sys.argv[1], usecols=["unique_id", "y"]), int(sys.argv[2])
series_count = table["unique_id"].nunique()
sample = torch.tensor(table["y"].to_numpy().reshape(series_count, -1)[:SAMPLE_SIZE], dtype=torch.float32)
pipeline = BaseChronosPipeline.from_pretrained("amazon/chronos-bolt-small")
pipeline.predict_quantiles(sample[:4], prediction_length=horizon)
started = time.perf_counter()
for batch in sample.split(64):
    pipeline.predict_quantiles(batch, prediction_length=horizon)
print((time.perf_counter() - started) / len(sample) * series_count)
