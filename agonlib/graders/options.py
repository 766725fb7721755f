"""Find a problem's lettered options, and the one that an answer names."""

import re
from collections.abc import Callable
from string import ascii_uppercase

from agonlib.graders import text as text_grader
from agonlib.graders.math.borrowed import has_strange_word, suspects
from agonlib.graders.math.plain import number, settle
from agonlib.graders.math.text import squeeze, tidy, unboxed
from agonlib.responses import boxes
from agonlib.task import Problem

# "A)" or "A." at the start of a line; failing that, anywhere, and also as \textbf{(A)}.
MARKS = (
    re.compile(r"^[ \t]*[(\[]?([A-Za-z])[).:\]．、](?![A-Za-z]\.)", re.MULTILINE),
    re.compile(
        r"(?:\\(?:text|math)\w*\s*\{\s*|(?<![^\s$,;:?{，；？。）])|(?<=quad))[(\[（]?([A-Za-z]) ?"
        r"(?:[)\]．、）]|[.:](?= )|(?<=[A-Z])\.(?![A-Za-z]\.))(?:\s*\})?"
    ),
)
LEAD = re.compile(
    r"(?i)^(?:(?:the )?(?:final |correct |right |best )?(?:answer|option|choice|letter)(?: is)?:? |it is )+"
)
LETTER = re.compile(r"[(\[]?([A-Za-z])[)\].:]?")
LETTER_AND_TEXT = (
    re.compile(r"[(\[]?(?P<letter>[A-Z]|[a-z](?=[).:]))(?:[)\]:,、]+ ?|\)?\. ?| - | )(?P<text>.+)"),
    re.compile(r"(?P<text>.+?),? \((?i:option |choice )?(?P<letter>[A-Z])\)"),
)


def options_in(text: str) -> dict[str, str]:
    """{"A": "21", "B": "27"} for "... (A) 21 (B) 27": the last run of marks in alphabetical order."""
    found = [_run(text, pattern) for pattern in MARKS]
    return next((options for options in found if "A" in options), found[0] or found[1])


def _run(text: str, pattern: re.Pattern[str]) -> dict[str, str]:
    runs: list[list[re.Match[str]]] = []
    for mark in pattern.finditer(text):
        if runs and ord(mark[1]) == ord(runs[-1][-1][1]) + 1:
            runs[-1].append(mark)
        else:
            runs.append([mark])
    if not (run := next((run for run in reversed(runs) if len(run) > 1), None)):
        return {}
    texts = [text[mark.end() : after.start()] for mark, after in zip(run, run[1:], strict=False)]
    texts.append(re.split(r"\n|[.?] (?=[A-Z][a-z]+ )", text[run[-1].end() :].strip())[0])
    if any(option.count("(") > option.count(")") + option.count("]") for option in texts):  # (x - a)(x - b)
        return {}
    ends = r"^(?:\s|\\[ ,])+|(?:[\s,;]|\\q?quad|\bor\b){1,9}$"
    return {mark[1].upper(): re.sub(ends, "", option) for mark, option in zip(run, texts, strict=True)}


def options_of(problem: Problem) -> dict[str, str]:
    """From the data's columns, else from the problem's text, else from a gold such as "(C) 32"."""
    if problem.options:
        return dict(zip(ascii_uppercase, problem.options, strict=False))
    if options := options_in(problem.text[-5000:]):
        return options
    own = ")" in problem.answer and re.fullmatch(r"\(?([A-J])\) ?([^()=]+)", tidy(problem.answer[:1000]))
    return {own[1]: own[2]} if own else {}


def pick(answer: str, options: dict[str, str], question: str = "") -> str | None:
    """The letter that an answer names. "" if it names several, or a letter with another's text; None if none."""
    if answer.strip() in options:
        return answer.strip()
    if exact := [letter for letter, text in options.items() if text == answer.strip()]:
        return exact[0]
    if len(answer) > 1000:
        return None
    answer = LEAD.sub("", tidy(unboxed(answer)))
    if (alone := LETTER.fullmatch(tidy(answer))) and alone[1].upper() in options:
        return alone[1].upper()
    found = _named(answer, options, question)
    for pattern in LETTER_AND_TEXT:
        if (both := pattern.fullmatch(answer)) and (letter := both["letter"].upper()) in options:
            # A dash after the letter is a minus sign wherever an option has one.
            text = both["text"]
            if letter in (_named(text, options, "") or _named(text.removeprefix("- "), options, "")):
                return letter
            if not found:
                return ""
    return found[0] if len(found) == 1 else "" if found or _has_letter(answer, options) else None


def names_another(problem: Problem, answer: str, box: str) -> bool:
    """Whether what follows the box has the letter of another option."""
    options, after = options_of(problem), answer[boxes(answer)[0][1] :]
    return _has_letter(after, dict.fromkeys(options.keys() - {pick(box, options)}, ""))


def _named(answer: str, options: dict[str, str], question: str) -> list[str]:
    """The options whose text this is. A closer match shuts out looser ones: Tt is not TT where both are options."""
    tests: list[Callable[[str], bool]] = [
        lambda option: squeeze(option) == squeeze(answer),
        lambda option: squeeze(tidy(option)) == squeeze(tidy(answer)),
        lambda option: text_grader.grade(Problem("", tidy(option)), answer),
        lambda option: _equal(tidy(option), answer, options, question),
    ]
    matches = ([letter for letter, text in options.items() if test(text[:1000])] for test in tests)
    return next(filter(None, matches), [])


def _has_letter(answer: str, options: dict[str, str]) -> bool:
    return any(letter in options for letter in re.findall(r"\b[A-Z]\b", answer))


def _equal(option: str, answer: str, options: dict[str, str], question: str) -> bool:
    """In value, for plain numbers."""
    # Another option's text must not pass for a label or a unit.
    rivals = (text.lower() for text in options.values() if text[:1].isalpha())
    alone = not _has_letter(answer, options) and not any(text in answer.lower() for text in rivals)
    if not (alone and number(option) and settle(option, answer, "")):
        return False
    return not has_strange_word(option, answer, question) and suspects(option, answer, question) == []
