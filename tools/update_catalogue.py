"""Brings the Chinese catalogue up to the messages in the source, compiles it, and lists what is untranslated.

Babel's own extractor knows no template strings, so messages are found in the syntax tree.
"""

import ast
import io
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from babel.messages import Catalog, mofile, pofile
from docstring_parser import parse as parse_docstring

import attncast
from attncast.calendar.timestamps import MONTHS, WEEKDAYS
from attncast.cli import COMMANDS
from attncast.config.reference import FIELDS, GROUP_TITLES
from attncast.report.document import build_environment
from attncast.translation import DOMAIN, LOCALE_DIRECTORY

SOURCE_DIRECTORY = Path(attncast.__file__).parent
CATALOGUE_PATH = LOCALE_DIRECTORY / "zh" / "LC_MESSAGES" / f"{DOMAIN}.po"
# By function: the index and the keyword of the argument that it translates.
MESSAGE_ARGUMENTS = {
    "translate": (0, "message"),
    "DataError": (0, "message"),
    "AmbiguityError": (0, "message"),
    "Parameter": (None, "help"),
    "App": (None, "help"),
    "Unit": (1, "name"),
    "find_column": (2, "noun"),
    "format_count": (1, "noun"),
    "format_list": (1, "conjunction"),
}
PARSER_TEXTS = ("Arguments", "Commands", "Parameters", "Display this message and exit.", "Display application version.")
DEFAULT_NOUNS = ("column", "and")  # of find_column and format_list


def extract_messages() -> Catalog:
    """Every message, with the files that use it."""
    template = Catalog()
    for path in sorted([*SOURCE_DIRECTORY.rglob("*.py"), *SOURCE_DIRECTORY.rglob("*.html")]):
        extract = _extract_from_python if path.suffix == ".py" else _extract_from_html
        for message_id in extract(path.read_text("utf-8")):
            template.add(message_id, locations=[(path.relative_to(SOURCE_DIRECTORY).as_posix(), None)])
    tables = [
        *_extract_from_commands(),
        *(field.description for field in FIELDS.values()),
        *GROUP_TITLES.values(),
        *PARSER_TEXTS,
        *DEFAULT_NOUNS,
        *WEEKDAYS,
        *(month.title() for month in MONTHS),
    ]
    for message_id in tables:
        template.add(message_id)
    return template


def _extract_from_python(source: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.TemplateStr(values=parts):
                yield "".join(part.value if isinstance(part, ast.Constant) else f"{{{part.str}}}" for part in parts)
            case ast.Call(func=ast.Name(id=name)) if name in MESSAGE_ARGUMENTS:
                index, keyword = MESSAGE_ARGUMENTS[name]
                arguments = dict(enumerate(node.args)) | {item.arg: item.value for item in node.keywords}
                for text in _find_literals(arguments.get(index) or arguments.get(keyword)):
                    yield from (text, f"{text}s") if name in ("format_count", "Unit") else (text,)


def _extract_from_commands() -> Iterator[str]:
    """The summaries and the docstrings that the parser shows as help."""
    for name, summary in COMMANDS.items():
        docstring = parse_docstring(getattr(import_module(f"attncast.cli.{name}"), f"run_{name}").__doc__)
        texts = summary, docstring.short_description, *(parameter.description for parameter in docstring.params)
        yield from filter(None, texts)


def _find_literals(node: ast.expr | None) -> Iterator[str]:
    match node:
        case ast.Constant(value=str(text)) if text:
            yield text
        case ast.IfExp(body=first, orelse=second) | ast.BoolOp(values=[first, second]):
            yield from (*_find_literals(first), *_find_literals(second))


def _extract_from_html(source: str) -> Iterator[str | tuple[str, str]]:
    for _, function, arguments in build_environment().extract_translations(source):
        if function == "ngettext":
            yield arguments[:2]
        else:
            yield arguments if isinstance(arguments, str) else arguments[0]


def read_catalogue() -> Catalog:
    with CATALOGUE_PATH.open("rb") as file:
        return pofile.read_po(file)


def compile_catalogue(catalogue: Catalog) -> bytes:
    mofile.write_mo(buffer := io.BytesIO(), catalogue)
    return buffer.getvalue()


def update_catalogue() -> None:
    catalogue = read_catalogue()
    catalogue.update(extract_messages(), no_fuzzy_matching=True, update_creation_date=False)
    with CATALOGUE_PATH.open("wb") as file:
        pofile.write_po(file, catalogue, width=0, ignore_obsolete=True, include_lineno=False)
    CATALOGUE_PATH.with_suffix(".mo").write_bytes(compile_catalogue(read_catalogue()))
    for message in catalogue:
        if message.id and not any(message.string or ""):
            print(f"Untranslated: {message.id!r}")


if __name__ == "__main__":
    update_catalogue()
