import inspect
import pydoc
from pathlib import Path

import pytest
from samples import make_frame, make_wave

import attncast
from attncast.config.keywords import ForecasterKeywords
from attncast.config.read_options import ReadOptions
from attncast.config.settings import Settings
from attncast.config.validation import OTHER_SPELLINGS
from tools.generate_settings import render_keywords_module, render_reference_page

ROOT = Path(__file__).parents[2]
KEYWORDS = {*Settings.model_fields, *ReadOptions.model_fields, "config"}


def test_generated_files_are_current():
    assert (ROOT / "docs/settings.md").read_text("utf-8") == render_reference_page(), "run ./dev generate"
    assert (ROOT / "src/attncast/config/keywords.py").read_text("utf-8") == render_keywords_module()


def test_types_signature_and_help_list_every_keyword():
    help_text = pydoc.plain(pydoc.render_doc(attncast.Forecaster))
    assert set(ForecasterKeywords.__annotations__) == KEYWORDS
    assert set(inspect.signature(attncast.Forecaster).parameters) == KEYWORDS
    assert [name for name in KEYWORDS if f"    {name}: " not in help_text] == []


def test_dir_lists_importable_public_names():
    assert {"Forecaster", "backtest", "__version__"} <= set(dir(attncast))
    assert all(callable(getattr(attncast, name)) for name in dir(attncast) if name != "__version__")
    assert not {"dataset", "outlook", "reading_for", "history"} & set(dir(attncast.Forecaster))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("horizn", "horizon"),
        ("Horizon", "horizon"),
        ("tagret", "target"),
        ("learning_rate", "rate"),
        ("learnig_rate", "rate"),
        ("batch_size", "batch"),
        ("hidden_size", "hidden"),
        ("prediction_length", "horizon"),
        ("random_state", "seed"),
    ],
)
def test_unknown_keyword_suggests_replacement(typed, expected):
    with pytest.raises(attncast.DataError, match=rf"named {typed}\. Did you mean {expected}\?"):
        attncast.Forecaster(**{typed: 3})


def test_other_spellings_map_to_keywords_and_shadow_none():
    assert set(OTHER_SPELLINGS) <= KEYWORDS
    assert not set(" ".join(OTHER_SPELLINGS.values()).split()) & KEYWORDS


def test_setting_passed_to_fit_points_to_constructor():
    with pytest.raises(attncast.DataError, match=r"Forecaster\(horizon=3\)"):
        attncast.Forecaster().fit(make_frame(make_wave(30)), horizon=3)


def test_repr_of_loaded_model_shows_only_changed_settings(tmp_path):
    attncast.Forecaster(model="linear", horizon=3).fit(make_frame(make_wave(60))).save(tmp_path / "model")
    assert repr(attncast.load(tmp_path / "model")) == "Forecaster(horizon=3, model='linear')"
