import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agonlib.errors import UserError
from agonlib.graders import sandbox
from agonlib.graders.code import cpu_seconds, grader, same_output, tolerance, unjudgeable
from agonlib.graders.programs import explanation, program_in
from agonlib.task import Problem

ROOT = Path(__file__).resolve().parents[2]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

DOUBLE = Problem("Double each number.", tests=(("2\n1 2", "2\n4\n"), ("1\r\n5\r\n", "10")))
RIGHT = "input()\nfor x in input().split():\n    print(2 * int(x))"
PROGRAM = """import sys
from math import gcd

# read it all
def solve(values):
    best, steps = 0, [
        1, 2,
    ]
    for v in values:
        if v > best:
            best = gcd(best, v)
        else:
            continue
    return best

*values, = map(int, sys.stdin.read().split())
print(solve(values))"""


@pytest.fixture(scope="module")
def grade():
    if trouble := sandbox.trouble():
        pytest.skip(f"no sandbox: {trouble}")
    return grader()


@pytest.mark.parametrize(
    "answer, verdict",
    [
        (RIGHT, True),
        (f"```python\n{RIGHT}\n```", True),
        ("import sys\nfor x in sys.stdin.readlines()[1][:-1].split(' '): print(2 * int(x))", True),
        ("", False),
        ("print(2); print(4)", False),
        ("input(); print(2 * int(input().split()[0]))", False),
        (RIGHT + "\nprint(0)", False),
        (RIGHT + "\nexit(1)", False),
        ("import os; os._exit(0)", False),
        ("print(True)", False),
        ("class Equal:\n    def __eq__(self, other): return True\nprint(Equal())", False),
        ("import sys; sys.exit('bwrap: No permissions to create a new namespace')", False),
        ("import os; os.closerange(0, 32); os.kill(os.getpid(), 9)", False),
    ],
)
def test_verdicts(grade, answer, verdict):
    assert grade(DOUBLE, answer) is verdict


def test_from_threads(grade):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(grade, [DOUBLE] * 6, [RIGHT, "print(2)"] * 3)) == [True, False] * 3


def test_stops_at_the_first_failing_test(grade, monkeypatch):
    inputs = []
    monkeypatch.setattr(sandbox, "run", lambda program, stdin, *_: inputs.append(stdin) or sandbox.Result("0"))
    assert grade(DOUBLE, RIGHT) is False
    assert inputs == ["2\n1 2\n"]


def test_a_failing_runner_is_no_wrong_answer(grade, monkeypatch, tmp_path):
    assert grade(Problem("No tests."), RIGHT) is None
    monkeypatch.setenv("PATH", str(tmp_path))
    assert grade(DOUBLE, RIGHT) is None


def test_without_bubblewrap_the_flag_is_needed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match=r"\A[^\n]*bubblewrap[^\n]*--unsafe-code[^\n]*\Z"):
        grader()
    grade = grader(unsafe_code=True)
    assert (grade(DOUBLE, RIGHT), grade(DOUBLE, "print(2)")) == (True, False)


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")
def test_a_bubblewrap_that_does_not_work_is_refused(monkeypatch, tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces here' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="no namespaces here.*--unsafe-code"):
        grader()


def test_imports_without_posix_modules():
    code = "import sys; sys.modules.update(resource=None, fcntl=None, pwd=None); import agonlib.graders.code"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_time_limits():
    assert [cpu_seconds(limit) for limit in [None, 0, float("nan"), 0.5, 1, float("inf")]] == [6, 6, 6, 2, 3, 30]


@pytest.mark.parametrize(
    "form", ["{}", "```\n{}\n```", "Here:\n```py\n{}\n```\nDone.", "```python3\r\n{}", "~~~\n{}~~~", "{}\n```", "`{}`"]
)
def test_the_program_is_found(form):
    assert program_in(form.format(RIGHT)) == RIGHT + "\n"


@pytest.mark.parametrize(
    "output, expected, allowed, same",
    [
        ("1  2\r\n\n", "1\n2", None, True),
        ("yEs No", "YES NO", None, True),
        ("yes", "NO", None, False),
        ("alice", "Alice", None, False),
        ("007", "7", None, False),
        ("7.0", "7", None, False),
        ("7.0", "7", 1e-6, True),
        ("7", "7.000", None, True),
        ("0.33333333", "0.333333", None, True),
        ("0.333", "0.333333", None, False),
        ("0.333", "0.333333", 1e-3, True),
        ("0.3333", "0.3333001", 1e-9, False),
        ("123456789.0", "123456789.5", None, False),
        ("1e-07", "0.0000001", 1e-9, True),
        ("nan", "1.0", 1e-6, False),
        ("1e999", "2e999", 1e-6, False),
        ("1_0.0", "10.0", 1e-6, False),
    ],
)
def test_comparison(output, expected, allowed, same):
    assert same_output(output, expected, allowed) is same


@seeded
@given(st.lists(st.integers(), min_size=1), st.text(" \t\r\n", min_size=1), st.sampled_from([None, 1e-2]))
def test_spacing_is_free_and_integers_are_exact(numbers, space, allowed):
    def matches(printed):
        return same_output(space.join(map(str, printed)), " ".join(map(str, numbers)), allowed)

    assert matches(numbers)
    assert not any(map(matches, [numbers[:-1], numbers + [0], [numbers[0] + 1, *numbers[1:]]]))


@pytest.mark.parametrize("written", ["10^{-4}", "10 - 4", "10^(−4)", "1e-4", "0.0001"])
def test_tolerance_is_read_from_the_statement(written):
    assert tolerance(f"Here n < 10^9 - 7. The error may be {written} at most.") == pytest.approx(1e-4)
    assert tolerance(f"Each weight exceeds {written}. Count the errors.") is None


@pytest.mark.parametrize(
    "statement, reason",
    [
        ("This task is interactive. Guess my number.", "is interactive"),
        ("Flush the output after each guess.", "is interactive"),
        ("If several routes are shortest, output any one.", "admits several right outputs"),
        ("You may print the pairs\nin arbitrary order.", "admits several right outputs"),
        ("Any valid colouring will be accepted.", "admits several right outputs"),
        ("If several routes are shortest, print the lexicographically first.", None),
        ("You can print each letter in any case. Any case is accepted.", None),
        ("Any answer with an error below 10^{-6} is accepted.", None),
        ("She can eat the cakes in any order. Print the least time.", None),
        ("Do not print any extra spaces.", None),
        ("If there are several such pairs, you may choose any of them.", "admits several right outputs"),
        ("Your task is to find any such pair.", "admits several right outputs"),
        ("If the cat does not find any suitable box, it leaves. Print the time.", None),
        ("There are many doors, and Ann can open any of them. Count the ways.", None),
        ("If n is 0, do not print any number.", None),
        ("He built an interactive whiteboard. A flush is five cards of a suit.", None),
    ],
)
def test_unjudgeable(statement, reason):
    assert unjudgeable(Problem(statement)) == reason


def test_two_programs_are_a_hedge_and_a_sample_of_output_is_not(grade):
    assert grade(DOUBLE, f"```python\n{RIGHT}\n```\nor\n```python\nprint(input())\n```") is False
    assert grade(DOUBLE, f"```python\n{RIGHT}\n```\nIt prints:\n```\n2\n4\n```") is True


def test_accepted_programs_that_print_real_numbers_pass(grade):
    path = ROOT.parent / "shared/data/code/codecontests_accepted.jsonl"
    if not path.exists():
        pytest.skip("../shared/data is absent")
    rows = [row for row in map(json.loads, path.read_bytes().splitlines()) if tolerance(row["description"])]
    assert rows
    for row in rows:
        tests = tuple(zip(row["tests"]["input"], row["tests"]["output"], strict=True))[:3]
        assert grade(Problem(row["description"], tests=tests), row["solutions"]["solution"][0]), row["name"]


@pytest.mark.parametrize("program", [PROGRAM, None, "print(0)"])
@pytest.mark.parametrize("form", ["```python\n{}\n```", "~~~\n{}\n~~~", "<code>{}</code>", "{}"])
def test_the_explanation_comes_without_the_program(form, program):
    summary = f"Take the gcd.\n{form.format(PROGRAM)}\nThat is linear."
    assert explanation(summary, program).split() == ["Take", "the", "gcd.", "That", "is", "linear."]


@seeded
@given(st.integers(0, len(PROGRAM)))
def test_a_program_that_is_cut_off_stays_hidden(length):
    assert explanation("Take the gcd.\n```python\n" + PROGRAM[:length], None) == "Take the gcd."
    # Unfenced, only the stump of the last line can pass for prose.
    words = explanation("Take the gcd.\n" + PROGRAM[:length], None).split()
    assert words[3:] in ([], PROGRAM[:length].split("\n")[-1].split())


@pytest.mark.parametrize(
    "summary, expected",
    [
        ("Add them, so `print(sum(a))` is enough.", "Add them, so [code] is enough."),
        ("Add them up. My code: print(sum(map(int, input().split())))", "Add them up. My code:"),
        ("Add them.\n1. n = int(input())\n> total += n", "Add them."),
        ("The key is `total = a * b % m` here.", "The key is [code] here."),
    ],
)
def test_code_inside_a_line(summary, expected):
    assert explanation(summary, "total = a*b % m") == expected


def test_prose_is_left_alone():
    prose = (
        "# Approach\n\nLet `dp[i]` be the best sum. If n = 0, print 0.\n- Sort the input (ascending).\n"
        "  - for each item, keep the larger\nFinally, best = max(dp).\nO(n log n) in all: fast enough."
    )
    assert explanation(prose, PROGRAM) == prose


@seeded
@given(st.text("ab`~<>[]()=:,. \n#"), st.none() | st.text())
def test_any_summary_has_an_explanation_without_fences(summary, program):
    assert "```" not in explanation(summary, program)
