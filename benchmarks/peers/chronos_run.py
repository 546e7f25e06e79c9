"""A Chronos user's script: forecast a file, and backtest it. Prints JSON with the backtest's MAE."""

import argparse
import json

import numpy as np
import pandas as pd
import torch
from chronos import BaseChronosPipeline

CONTEXT_LENGTH = 2048

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("--horizon", type=int, required=True)
parser.add_argument("--origins", type=int, default=0, help="backtest origins in the last 15%% of the rows")
arguments = parser.parse_args()

values, horizon = pd.read_csv(arguments.file)["y"].to_numpy(float), arguments.horizon
row_count = len(values)
origins = np.linspace(row_count - int(0.15 * row_count), row_count - horizon, arguments.origins).astype(int)
histories = [torch.tensor(values[:origin][-CONTEXT_LENGTH:], dtype=torch.float32) for origin in (*origins, row_count)]
pipeline = BaseChronosPipeline.from_pretrained("amazon/chronos-2")
quantiles, _ = pipeline.predict_quantiles(histories, prediction_length=horizon, quantile_levels=[0.1, 0.5, 0.9])
errors = [part[0, :, 1].numpy() - values[row : row + horizon] for part, row in zip(quantiles, origins, strict=False)]
print(json.dumps({"mae": float(np.nanmean(np.abs(errors))) if errors else None}))
