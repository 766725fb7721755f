"""Grade a Python program as a contest judge does: standard input in, standard output compared.

The expected outputs never leave this process, so a program has no verdict to write to.
"""

import math
import re

from agonlib.errors import UserError
from agonlib.graders import sandbox
from agonlib.graders.programs import is_hedge, program_in
from agonlib.task import Grader, Problem

DECIMAL = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
INTEGER = re.compile(r"[-+]?[0-9]+")
# Statements write 10^{-6}, 10 - 6 (a lost superscript), 1e-6 or 0.000001.
SMALL = re.compile(r"(?:\b10[\s^{(]*|\b1[eE])[-−–]\s*(\d\d?)\b|\b0\.(0*1)\b")
PRECISION = re.compile(r"\b(?:errors?|precision|(?:in)?accuracy|tolerance|absolute|differs?)\b", re.IGNORECASE)


def grader(unsafe_code: bool = False) -> Grader:
    """The sandbox is used wherever it works. `unsafe_code` only permits going on without it."""
    trouble = sandbox.trouble()
    if trouble and not unsafe_code:
        raise UserError(
            f"No sandbox for the programs that the model writes: {trouble}. Install bubblewrap on a Linux that allows "
            "its namespaces (apt install bubblewrap), or pass --unsafe-code to let them reach your files and network."
        )
    if trouble and (worse := sandbox.trouble(sandboxed=False)):
        raise UserError(f"Programs cannot run here, even with --unsafe-code: {worse}. Check {sandbox.PYTHON}.")

    def grade(problem: Problem, answer: str) -> bool | None:
        if is_hedge(answer):
            return False
        try:
            return failure(problem, program_in(answer), sandboxed=not trouble) is None
        except sandbox.RunnerError:
            return None

    return grade


def failure(problem: Problem, program: str, sandboxed: bool = True) -> str | None:
    """How the program fails its first failing test, or None if it passes all."""
    if not problem.tests:
        raise sandbox.RunnerError("the problem has no tests")  # or every program would pass
    allowed = tolerance(problem.text)
    for number, (given, expected) in enumerate(problem.tests, 1):
        # A judge sends plain newlines, the last one included.
        given = given.replace("\r\n", "\n").removesuffix("\n") + "\n"
        result = sandbox.run(program, given, cpu_seconds(problem.seconds), sandboxed)
        if result.fault or not same_output(result.output, expected, allowed):
            return f"{result.fault or 'printed a wrong answer'} on test {number}"
    return None


def cpu_seconds(contest_limit: float | None) -> int:
    """Contest limits are set for C++, so Python gets three times as long."""
    return math.ceil(min(3 * (contest_limit if contest_limit and contest_limit > 0 else 2), 30))


def tolerance(statement: str) -> float | None:
    """The error that the statement allows in a real number, if it names one."""
    for sentence in _sentences(statement):
        if PRECISION.search(sentence) and (small := SMALL.search(sentence)):
            return 10.0 ** -(int(small[1]) if small[1] else len(small[2]))
    return None


def same_output(output: str, expected: str, allowed: float | None = None) -> bool:
    ours, theirs = output.split(), expected.split()
    return len(ours) == len(theirs) and all(_same_token(*pair, allowed) for pair in zip(ours, theirs, strict=True))


def _same_token(token: str, expected: str, allowed: float | None) -> bool:
    if token == expected:
        return True
    if expected.lower() in ("yes", "no"):
        return token.lower() == expected.lower()
    if not (DECIMAL.fullmatch(token) and DECIMAL.fullmatch(expected)):
        return False
    # Only where the statement asks for real numbers can 1.0 stand for 1.
    if INTEGER.fullmatch(expected) and (allowed is None or INTEGER.fullmatch(token)):
        return False
    # The jury's own output may err by as much as the statement allows.
    relative, absolute = (2 * allowed, 2 * allowed) if allowed else (1e-12, 1e-6)
    value = float(token)
    return math.isfinite(value) and math.isclose(value, float(expected), rel_tol=relative, abs_tol=absolute)


def _sentences(statement: str) -> list[str]:
    return [" ".join(part.split()) for part in re.split(r"(?<=[.!?])\s+|\n\s*\n", statement)]


INTERACTIVE = re.compile(
    r"\binteractive (?:problem|task)|\b(?:problem|task) is interactive|\binteractor\b|\bfflush\b|\bstdout\.flush"
    r"|\bflush(?:ing)? (?:the |your )?(?:standard )?output|^interaction(?: protocol)?$"
)
LETTER_CASE = re.compile(r"\bany (?:letter )?(?:case|register)\b|\bany (?:number|amount) of (?:spaces|digits)")
WRITE = r"\b(?:print|output|display|return)"
# An order to the reader, as opposed to what someone in the story does or cannot do.
_TOLD = (
    r"(?:^|[,;:(] ?|\b(?:then|just|please|(?:is|allowed|asked) to|help \w+(?: to)?"
    r"|you(?: (?:may|can|should|must|need to|have to))?) )"
)
SEVERAL = re.compile(
    rf"(?<!not )(?<!n't )(?<!never ){WRITE}(?: out)? (?:any|an arbitrary|either (?:one|of))\b"
    r"(?!\s+(?:extra|leading|trailing|spaces))"
    rf"|{WRITE}\w*\b.{{0,200}}\bin (?:any|(?:an )?arbitrary) order"
    rf"|\b(?:several|multiple|many|more than one)\b.{{0,150}}{_TOLD}(?:find|choose|pick|give|write|report) any\b"
    r"|\b(?:several|multiple|many|more than one) (?:\w+ ){0,2}(?:answer|solution|output)s?\b.{0,150}\bany\b"
    r"|\bany\b.{0,60}\b(?:will be|is|are) (?:accepted|acceptable|considered correct)"
    rf"|{_TOLD}find (?:any|at least one) (?:of them|such|valid|suitable|possible)"
    r"|\b(?:other|another) (?:valid|correct|acceptable) (?:answer|output|solution)"
    r"|\b(?:answer|output)s?\b.{0,60}\balso (?:be )?(?:accepted|acceptable|valid|correct)"
)


def unjudgeable(problem: Problem) -> str | None:
    """Why comparing outputs would fail right programs, as far as the statement shows."""
    sentences = _sentences(problem.text.lower())
    if any(map(INTERACTIVE.search, sentences)):
        return "is interactive"
    # Freedom in letter case or in rounding is no obstacle: the comparison allows for it.
    if any(SEVERAL.search(text) and not (LETTER_CASE.search(text) or tolerance(text)) for text in sentences):
        return "admits several right outputs"
    return None
