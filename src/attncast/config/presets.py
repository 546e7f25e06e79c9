"""Named models and recipes: both are only defaults for other settings."""

import tomllib
from pathlib import Path
from typing import Any

from attncast.errors import DataError

RECIPE_DIRECTORY = Path(__file__).parent / "recipes"
MODEL_PRESETS: dict[str, dict[str, Any]] = {
    "gru": {"cell": "gru", "attention": "none"},
    "lstm": {"cell": "lstm", "attention": "none"},
    "attention-gru": {"cell": "gru", "attention": "copy"},
    "attention-lstm": {"cell": "lstm", "attention": "copy"},
    "cnn-attention-gru": {"cell": "gru", "attention": "copy", "convolution": True},
}


def read_toml(path: Path) -> dict[str, Any]:
    """Settings from a TOML file, whose keys may be spelled as keywords or as flags."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise DataError(t"Cannot read the settings in {path}: {error}") from None
    return {key.replace("-", "_"): value for key, value in table.items()}


def expand_presets(values: dict[str, Any]) -> dict[str, Any]:
    """Merge `values` over the defaults of their `model`, and those over their `recipe`'s."""
    recipe_paths = {path.stem: path for path in RECIPE_DIRECTORY.glob("*.toml")}
    recipe = read_toml(recipe_paths[name]) if (name := str(values.get("recipe"))) in recipe_paths else {}
    if values.get("steps"):
        recipe.pop("epochs", None)
    if isinstance(values.get("hidden"), list | tuple) and len(values["hidden"]) > 1:
        recipe.pop("layers", None)
    return recipe | MODEL_PRESETS.get(str(values.get("model")), {}) | values
