"""Find the program in an answer, and keep code out of a summary.

An export copies this file whole, so it needs only the standard library.
"""

import re
import textwrap

OPENING_FENCE = re.compile(r"^[ \t]*(```+|~~~+)[ \t]*[\w+#-]*[ \t]*$", re.MULTILINE)
_FENCE = re.compile(OPENING_FENCE.pattern + r"(?s:.*?)(?:\1|\Z)", re.MULTILINE)

FENCED = re.compile(
    r"(```+|~~~+|'{3}|\"{3}).*?(?:\1|\Z)|<(code|pre)\b[^<>]*>.*?(?:</\2>|\Z)", re.DOTALL | re.IGNORECASE
)
LIST_MARK = re.compile(r"^(?:[\s>]|[-*+]\s|\d+[.):]\s)*")
STATEMENT = re.compile(
    r"(?:import|return|yield|raise|assert|del|global|nonlocal)\b|from \S+ import\b|def \w|class \w+\s*[(:]|@\w"
    r"|(?:if|elif|else|for|while|with|try|except|finally)\b.*[:(\\]|(?:break|continue|pass)\s*(?:#|$)|[)\]}]"
    r"|(?![A-Z][a-z]+[,:])[(\[*]*[^\W\d][\w.]*+(?:\[[^=]*\]|\s*[,:]\s*\*?[\w.]*|[)\]])*+"  # an assignment's target,
    r"\s*(?:[-+*/%&|^]|//|\*\*|<<|>>)?=(?!=)"  # and its sign
    r"|(?!O\()[^\W\d][\w.]*(?:\[.*\][\w.]*)?\("  # a call, but not a complexity
    r"|print\s+\(|#(?!#* [A-Z])"  # a comment, but not a heading
)
# What a whole program cannot do without, wherever in a line it stands.
INPUT_OUTPUT = re.compile(r"\b(?:input|print)\(|\bopen\(0|\bstd(?:in|out)\.\w|\bdef \w+\(")


def program_in(answer: str) -> str:
    """The content of the first fence, closed or not, else the whole answer."""
    answer = answer.replace("\r\n", "\n")
    if fence := OPENING_FENCE.search(answer):
        inside = re.split(re.escape(fence[1]) + r"[`~]*[ \t]*$", answer[fence.end() :], flags=re.MULTILINE)[0]
        answer = inside if inside.strip() else answer[: fence.start()]  # a closing fence alone
    elif inline := re.fullmatch(r"(`+)(?:python3?\s+)?([^`]*)\1", answer.strip()):
        answer = inline[2]
    return textwrap.dedent(answer).strip() + "\n"


def is_hedge(answer: str) -> bool:
    """Does it offer two different programs?"""
    return len({program_in(fence[0]) for fence in _FENCE.finditer(answer) if INPUT_OUTPUT.search(fence[0])}) > 1


def explanation(summary: str, program: str | None) -> str:
    """The summary without its code. A line that could be either prose or code is left out."""
    own = {"".join(line.split()) for line in program_in(program or "").splitlines()} - {""}
    # A short line, such as "else:" or "n = 0", gives nothing away inside a sentence.
    telling = [line for line in own if len(line) >= 10]
    kept: list[str] = []
    in_code = False
    for line in FENCED.sub("\n", summary).splitlines():
        bare = LIST_MARK.sub("", line).strip()
        if bare:
            squeezed = "".join(bare.split())
            continues = in_code and line.startswith((" ", "\t", "#"))
            in_code = bool(continues or squeezed.strip("`") in own or STATEMENT.match(_unquoted(bare)))
            if in_code:
                continue
            line = _without_quotes(line, telling)
        kept.append(line)
    return re.sub(r"\n\s*\n", "\n\n", "\n".join(kept)).strip()


def _unquoted(line: str) -> str:
    return line[1:-1] if re.fullmatch(r"`[^`]*`", line) else line


def _without_quotes(line: str, program_lines: list[str]) -> str:
    """Blank out inline code that belongs to a program. Unmarked code has no clear end, so its line is cut there."""

    def is_code(text: str) -> bool:
        squeezed = "".join(text.split())
        return bool(INPUT_OUTPUT.search(text)) or any(part in squeezed for part in program_lines)

    line = re.sub(r"`[^`]*`", lambda span: "[code]" if is_code(span[0]) else span[0], line)
    kept = ""
    for clause in re.split(r"(?<=[.:!?])(?=\s)", line):
        if is_code(kept + clause):
            break
        kept += clause
    return kept
