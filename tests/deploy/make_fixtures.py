"""Write the fixtures of the current model format: `PYTHONPATH=tests python tests/deploy/make_fixtures.py`.

Run it once for each new format. It never replaces a fixture, since a released format must stay as it was saved.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors
from deploy.generated import SHOP_OPTIONS, make_hourly, make_shop, make_stores

import attncast

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
NEW_STEP_COUNT = 40  # newest steps of each case, which its model has not seen
SMALL = {"steps": 24, "hidden": 4, "head": 8, "horizon": 6}


def make_panel():
    data = make_stores(200, [7, 11, 13])
    return data.assign(y=data["y"] - 9 * data["unique_id"], size=data["unique_id"] / 2)


# name: (options, data)
CASES = {
    "gru": ({"model": "gru", "strategy": "recursive", "layers": 2, "scaling": "minmax"}, make_hourly(240)),
    "seq2seq": ({"model": "attention-lstm", "strategy": "seq2seq", "window": [24, 48]}, make_hourly(240)),
    "convolution": ({"model": "cnn-attention-gru", "bidirectional": True, "lead": 2}, make_hourly(240)),
    "covariates": (SHOP_OPTIONS | {"mean": True, "split": (88, 2, 10)}, make_shop(1040)),
    "panel": ({"static": "size", "scaling": "standard"}, make_panel()),
    "updated": ({"window": [24, 48]}, make_hourly(300)),
    "linear": ({"model": "linear"}, make_hourly(240)),
}


def split_case(name):
    """The rows that the case's model holds, the known-ahead table, and the rows after the model's."""
    options, data = CASES[name]
    is_new = data["ds"] >= data["ds"].iloc[-NEW_STEP_COUNT]
    future = data[is_new][["ds", *options["future"]]] if "future" in options else None
    return data[~is_new], future, data[is_new]


def write_fixture(name):
    history, future, _ = split_case(name)
    forecaster = attncast.Forecaster(**SMALL | CASES[name][0])
    if name == "updated":
        forecaster.fit(history[:200]).update(history)
    else:
        forecaster.fit(history)
    with TemporaryDirectory() as directory:
        forecaster.save(saved := Path(directory) / "model.safetensors")
        with safetensors.safe_open(saved, "np") as file:
            version = json.loads(file.metadata()["attncast"])["format"]
        path = FIXTURE_DIRECTORY / f"format-{version}-{name}.safetensors"
        with path.open("xb") as file:
            file.write(saved.read_bytes())
    attncast.load(path).predict(future=future).to_csv(path.with_suffix(".csv"), index=False)


if __name__ == "__main__":
    for case in CASES:
        write_fixture(case)
