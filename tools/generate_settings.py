"""Rewrites docs/settings.md and the keyword types in config/keywords.py from the declared settings."""

from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

from attncast.config.read_options import ReadOptions
from attncast.config.reference import FIELDS, GROUP_TITLES, describe_field, format_default, is_list
from attncast.translation import use_language

ROOT = Path(__file__).parents[1]
# These fields convert what they are given: any kind of table, or of timestamp.
KEYWORD_TYPES = {"events": "object", "exclude": "Sequence[object]", "test_start": "object"}

PAGE_HEADER = """# Settings

Each setting is a keyword of `Forecaster`, a flag (`weight_decay` is `--weight-decay`), and a key of the TOML
file that `--config` or `config=` names. Flags and keywords override the file, and all three override a recipe.
A setting marked "list" takes one value or several.

`./dev generate` writes this page from the declarations in `src/attncast/config`.
"""
MODULE_HEADER = '''"""The types of the public keywords. Generated from the settings by `./dev generate`: do not edit."""

# fmt: off
from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict
'''


def render_reference_page() -> str:
    lines = [PAGE_HEADER]
    for group, title in GROUP_TITLES.items():
        lines += [f"## {title}", "", "| setting | default | meaning |", "| --- | --- | --- |"]
        for name, field in group.model_fields.items():
            lines.append(
                f"| `{name}`{' (list)' * is_list(field)} | {format_default(field)} | {describe_field(field, '`')} |"
            )
        lines.append("")
    return "\n".join(lines)


def render_keywords_module() -> str:
    """`tune` has a `time_limit` of its own, and a TypedDict may not repeat a named parameter."""
    classes = {
        "ReadKeywords(TypedDict": list(ReadOptions.model_fields),
        "TuneKeywords(ReadKeywords": [name for name in FIELDS if name not in (*ReadOptions.model_fields, "time_limit")],
        "ForecasterKeywords(TuneKeywords": ["time_limit"],
    }
    lines = [MODULE_HEADER]
    for declaration, names in classes.items():
        lines += ["", f"class {declaration}, total=False):"]
        lines += ["    config: str | PathLike[str] | None"] * declaration.startswith("Tune")
        lines += [
            f"    {name}: {KEYWORD_TYPES.get(name) or _format_type(FIELDS[name].annotation)}" for name in names
        ] + [""]
    return "\n".join(lines)


def _format_type(annotation: Any) -> str:
    """The type that a caller may pass for a field of this type: a tuple is also given as one value."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _format_type(arguments[0])
    if origin is Literal:
        return f"Literal{list(arguments)}".replace("'", '"')
    if origin in (tuple, list):
        return f"{_format_type(arguments[0])} | " * (origin is tuple) + f"Sequence[{_format_type(arguments[0])}]"
    if origin is UnionType:
        return " | ".join(map(_format_type, arguments))
    return "None" if annotation is NoneType else annotation.__name__


if __name__ == "__main__":
    with use_language("en"):
        (ROOT / "docs/settings.md").write_text(render_reference_page(), "utf-8")
    (ROOT / "src/attncast/config/keywords.py").write_text(render_keywords_module(), "utf-8")
