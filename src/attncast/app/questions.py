"""The reader's ambiguities as plain questions."""

import re
from typing import Any, NamedTuple

from attncast.config.read_options import ReadOptions
from attncast.errors import AmbiguityError, DataError
from attncast.translation import translate

QUESTIONS = {
    "target": t"Which column do you want to forecast?",
    "day_first": t"Which comes first in these dates?",
    "aggregate": t"Several rows fall in each period. How should they be combined?",
    "id": t"Each date has several rows. What tells them apart?",
    "sheet": t"Which part of the file holds the data?",
    "header": t"The file holds several tables. Which one do you want?",
    "encoding": t"In which language was the file written?",
    "separator": t"What does the comma in these numbers mean?",
    "decimal": t"How are these numbers written?",
}
ANSWERS = {  # by option and choice: the label and its hint
    ("day_first", True): (t"The day", t"01/02/2024 is 1 February"),
    ("day_first", False): (t"The month, or the year", t"01/02/2024 is 2 January"),
    ("aggregate", "sum"): (t"Add them up", t"For amounts, such as sales or rainfall"),
    ("aggregate", "mean"): (t"Take their mean", t"For readings, such as temperatures or prices"),
    ("separator", ","): (t"It separates two columns", t"12,5 is 12 and 5"),
    ("separator", ";"): (t"It is the decimal mark", t"12,5 is twelve and a half"),
    ("decimal", "."): (t"With a decimal point", t"1.234 is a little over one, and 1,234 is over a thousand"),
    ("decimal", ","): (t"With a decimal comma", t"1,234 is a little over one, and 1.234 is over a thousand"),
}
ENCODING_LANGUAGES = {
    "utf-8": t"Any language, saved as Unicode",
    "gbk": t"Simplified Chinese",
    "big5": t"Traditional Chinese",
    "shift_jis": t"Japanese",
    "cp949": t"Korean",
    "cp1252": t"A Western European language",
    "cp1250": t"A Central European language",
    "cp1251": t"A language in Cyrillic script",
}
OPTIONS_WITH_EVIDENCE = ("day_first", "header", "separator", "decimal")  # their messages quote the file


class Answer(NamedTuple):
    label: str
    hint: str
    options: dict[str, Any]


class Question(NamedTuple):
    text: str
    evidence: str
    answers: list[Answer]


def build_question(error: AmbiguityError) -> Question:
    option, answers = error.option, [_build_answer(error.option, choice) for choice in error.choices]
    if option == "target":
        hint = translate("Each column becomes a series of its own")
        answers.append(Answer(translate("All of them"), hint, {option: error.choices}))
    elif option == "id":
        answers += [_build_answer("aggregate", method) for method in ("sum", "mean")]
    sentences = re.split(r"(?<=\.) (?=[A-Z])|(?<=。)", str(error))
    evidence = sentences[0] if option in OPTIONS_WITH_EVIDENCE or option not in QUESTIONS else ""
    return Question(translate(QUESTIONS.get(option, t"How should the file be read?")), evidence, answers)


def list_named_options(error: DataError) -> dict[str, str]:
    """The read options whose flags `error` suggests, with their descriptions."""
    names = [flag.replace("-", "_") for flag in re.findall(r"--([a-z-]+)", str(error))]
    fields = ReadOptions.model_fields
    return {name: translate(fields[name].description or name) for name in names if name in fields}


def _build_answer(option: str, choice: object) -> Answer:
    label, hint = str(choice), ""
    if (option, choice) in ANSWERS:
        label, hint = map(translate, ANSWERS[option, choice])
    elif option == "encoding" and label in ENCODING_LANGUAGES:
        label, hint = translate(ENCODING_LANGUAGES[label]), label
    elif option == "header":
        label = translate(t"The table at row {choice}")
    elif option == "id":
        hint = translate("Forecast each of its values as a series")
    return Answer(label, hint, {option: choice})
