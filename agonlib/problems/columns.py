"""Which column of a table plays which role: those that `--columns` names, and else the usual ones."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

# In order of preference. The vaguer names count only where no plainer one is present.
TEXT = ("question", "problem", "question_text", "problem_text", "problem_statement", "questions", "problems")
CHATS = ("prompt", "messages", "conversations", "conversation", "chat")
VAGUE_TEXT = (
    *("question_stem", *CHATS, "description", "statement"),
    *("query", "instruction", "input", "exercise", "task", "text"),
)
ANSWER = (
    *("gold", "gold_answer", "ground_truth", "reward_model", "reward_model_ground_truth", "correct_answer"),
    *("expected_answer", "reference_answer", "final_answer", "answer", "answers", "golden_answers"),
    *("accepted_answers", "answer_key", "answer_letter", "answer_index", "answer_idx", "correct_option"),
    *("correct_choice", "correct_index"),
)
VAGUE_ANSWER = ("target", "solution", "result", "label", "output", "correct")
OPTION_LISTS = ("choices", "options", "answer_choices", "answer_options", "alternatives", "candidates", "endings")
# "option_b" is the option that the row calls "b".
OPTION_LABELS = {
    stem + joint + label: label
    for stem in ("", "option", "choice", "answer", "opt", "op", "ending")
    for joint in ("", "_")
    for label in "abcdefghij0123456789"
    if stem or (not joint and label.isalpha())
} | {"option_10": "10", "option10": "10", "choice_10": "10", "choice10": "10"}
USUAL: dict[str, tuple[str, ...]] = {
    "problem": (*TEXT, *VAGUE_TEXT),
    "show": ("passage", "table", "context", "body", "input"),
    "options": (*OPTION_LISTS, *OPTION_LABELS),
    "system": ("system", "system_prompt"),
    "history": (),
    "image": ("image", "images", "image_path"),
    "gold": (*ANSWER, *VAGUE_ANSWER),
    "accepted": (),
    "tests": ("tests", "test_cases", "input_output", "public_tests", "private_tests", "generated_tests"),
    "response": ("response", "model_response", "completion"),
}
CONTEST = ("time_limit", "input_file", "output_file")
SEVERAL = ("show", "options", "tests")  # the roles that take more than one column
KNOWN = frozenset(name for names in (*USUAL.values(), CONTEST) for name in names)

SLOT = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")  # as in Python, a doubled brace is text
_ROLE = re.compile(rf"[\s,;]+(?=(?:{'|'.join(USUAL)})\s*=)", re.IGNORECASE)
_PAIR = re.compile(r"[\s,;]+(?=\w+=)")

Given = str | Sequence[str] | Mapping[str, str | Sequence[str] | None]


@lru_cache(maxsize=1024)
def column(name: str) -> str:
    """One spelling for "Final Answer", "finalAnswer" and "FINAL_ANSWER:"."""
    key = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", unicodedata.normalize("NFKC", name)).strip("_").lower()
    return key or name.strip()


def loose(name: str) -> str:
    """What a typed name must share with the file's."""
    return column(name).replace("_", "")


def find(name: str, header: Collection[str]) -> str | None:
    return name if name in header else next((own for own in header if loose(own) == loose(name)), None)


class Layout(NamedTuple):
    """The roles in one header."""

    keys: dict[str, str]  # for each column that may be read, its key among a row's cells
    roles: dict[str, tuple[str, ...]]  # keys: all that are named, or the usual ones in order of preference
    missing: dict[str, str]  # the named columns that the header lacks, and their roles


class Columns:
    """`needs` are the roles that the job in hand cannot do without, and `also` further columns that it reads."""

    def __init__(
        self, given: Given = (), needs: Collection[str] = ("problem", "gold"), also: Collection[str] = ()
    ) -> None:
        self.needs, self.also = needs, (*CONTEST, *also)
        self.values: dict[str, str] = {}  # by role. An empty one means that no column has the role.
        self.wrong: dict[str, str] = {}  # likewise, but refused once there is a header to build the cure from
        for role, value in _pairs(given):
            if role not in USUAL or (role not in SEVERAL and self.values.get(role, value) != value):
                self.wrong[role] = value
            elif role in SEVERAL:
                names = f"{self.values.get(role, '')},{value}".split(",")
                self.values[role] = ",".join(dict.fromkeys(filter(None, map(str.strip, names))))
            else:
                self.values[role] = value
        self.sample: dict[str, Any] = {}  # every column met so far, with a cell of it
        self._layouts: dict[tuple[str, ...], Layout] = {}

    @property
    def strings(self) -> tuple[str, ...]:
        return tuple(f"{role}={value}" for role, value in self.values.items())

    def names(self, role: str) -> list[str]:
        """The columns that are named for a role, as they were typed."""
        value = self.values.get(role, "")
        if role == "problem" and self.braced(role):
            return list(dict.fromkeys(filter(None, SLOT.findall(value))))
        return list(filter(None, value.split(",") if role in SEVERAL else [value]))

    def braced(self, role: str) -> bool:
        return any(SLOT.findall(self.values.get(role, "")))

    def count_named(self, line: Iterable[str]) -> int:
        """How many of a line's cells are named columns."""
        names = [name for role in self.values for name in self.names(role)]
        words = [word for role in SEVERAL for name in self.names(role) for word in name.split()]
        return len(set(map(loose, filter(str.strip, line))).intersection(map(loose, names + words))) if names else 0

    def layout(self, header: Iterable[str]) -> Layout:
        header = tuple(header)
        if not self._layouts:  # only a header can tell `options=A B` from `show=Long Story`
            for role in self.values.keys() & SEVERAL:
                self.values[role] = ",".join(own for name in self.names(role) for own in apart(name, header))
        if header not in self._layouts:
            self._layouts[header] = self._lay_out(header)
        return self._layouts[header]

    def _lay_out(self, header: tuple[str, ...]) -> Layout:
        keys, roles, missing = layout = Layout({}, {}, {})
        for role in self.values:
            roles[role] = ()
            for typed in self.names(role):
                if (name := find(typed, header)) is None:
                    missing[typed] = role
                else:
                    keys.setdefault(name, column(name) + "_" * list(map(column, keys)).count(column(name)))
                    roles[role] += (keys[name],)
        free = {name: column(name) for name in header if column(name) not in keys.values()}
        # A gold that is named must not give way to another column.
        unused = {"gold", "tests"} if self.names("gold") or self.names("accepted") else set()
        unused |= {"response"}.difference(self.needs)
        present = set(free.values())
        for role in USUAL.keys() - self.values.keys():
            roles[role] = () if role in unused else tuple(key for key in USUAL[role] if key in present)
        read = {key for own in roles.values() for key in own}.union(self.also)
        keys |= {name: key for name, key in free.items() if key in read}
        return layout


def apart(name: str, header: Collection[str]) -> list[str]:
    """The header's columns that these words spell, one after another. Failing that, the words as one name."""
    words, found = name.split(), []
    while words:
        size = next((n for n in range(len(words), 0, -1) if find(" ".join(words[:n]), header) is not None), 0)
        if not size:
            return [name]
        found.append(" ".join(words[:size]))
        words = words[size:]
    return found if len(found) > 1 else [name]


def _pairs(given: Given) -> list[tuple[str, str]]:
    """Each role and its value, however the shell, spaces and commas have cut them up."""
    if isinstance(given, Mapping):
        lists = {role: [value] if isinstance(value, str) else value or () for role, value in given.items()}
        return [(role.strip().lower(), ",".join(value).strip()) for role, value in lists.items()]
    if isinstance(given, str):
        given = [given.strip().removeprefix("--columns")]
        if re.search(r"""(?:^|\s)'\w+=.*'""", given[0]) and given[0].count("'") % 2 == 0:  # pasted from a refusal
            given = shlex.split(given[0])
    texts: list[str] = []
    for word, following in zip(given, [*given[1:], ""], strict=False):
        if not texts or re.match(r"\s*\w+\s*=", word) or (following.startswith("=") and word.lower() in USUAL):
            texts.append(word)
        else:
            texts[-1] += f" {word}"
    pairs = (piece.partition("=") for text in texts for piece in _cut(text) if piece.strip(" ,;"))
    return [(role.strip(" ,;").lower(), value.strip().rstrip(" ,;")) for role, _, value in pairs]


def _cut(text: str) -> list[str]:
    """The pairs in one text. A template may itself say `options={choices}` or `x={x}`."""
    starts = [0]
    for cut in _ROLE.finditer(text):
        piece = _ROLE.split(text[cut.end() :], maxsplit=1)[0]
        in_template = re.match(r"(?i)\W*problem\s*=", text[starts[-1] :]) and "{" in piece
        if not in_template or re.fullmatch(r"(?i)(?:gold|accepted)\s*=\s*\{[^{}]+\}\W*", piece):
            starts.append(cut.start())
    pieces = (text[start:end] for start, end in zip(starts, [*starts[1:], len(text)], strict=True))
    return [pair for piece in pieces for pair in ([piece] if "{" in piece else _PAIR.split(piece))]
