"""The text and choice graders, and how one is chosen."""

import random
import re

import pytest

from agonlib.graders import choice, text
from agonlib.problems import kinds, tasks
from agonlib.responses import parse
from agonlib.task import Problem, Splits

TEXTS = {
    "Oslo": (
        r'oslo ¦ Oslo. ¦ "Oslo" ¦ **Oslo** ¦ \text{Oslo} ¦ $\boxed{\text{Oslo}}$ ¦ The answer is Oslo. ¦ Ｏｓｌｏ',
        "Solo ¦ Oslo or Bergen ¦ Oslo, Bergen ¦ not Oslo ¦ Bergen: Oslo ¦ Oslo? ¦ Osl ¦ .",
    ),
    "NH3": ("nh3 ¦ NH₃", "N3H ¦ 3NH ¦ HN3"),
    "0042": ("0042.", "42 ¦ 0042.0"),
    "3.10": ("3.10", "3.1 ¦ 310"),
    "ant, bee, cat": ("Ant,bee,  cat", "bee, ant, cat ¦ ant, bee"),
    "C++": ("c++", "C ¦ C#"),
    "the Alps": ("Alps ¦ The Alps", "the"),
    "an egg": ("egg", "a egg"),
    "Côte d'Ivoire": ("côte d’ivoire", "Cote"),
    "A major": ("a major ¦ **A major**", "major"),
    "__init__": ("`__init__` ¦ __init__.", "init ¦ _init_"),
    "init": ("*init*", "__init__"),
    "*args*": ("*args*", "args"),
    "4": ("4.", "4!"),
    "2³": ("2^3", "23"),
    "東京": ("『東京』 ¦ 「東京」。", "東京都"),
    "दिल्ली": ("दिल्ली।", "दिल"),
    "İstanbul": ("istanbul ¦ İSTANBUL", "stanbul"),
    "Salt & Pepper": (r"\text{Salt \& Pepper} ¦ Salt\ \&\,Pepper ¦ \text{Salt}~\&\ \text{Pepper}", "Salt Pepper"),
    "Yes": ("yes. ¦ True ¦ Yes, it is", "No ¦ Yes or no ¦ Yes, no"),
}
PETS = Problem("Which?", "B", options=("a dog", "a cat", "A and B", "12 fish"))
CHOICES = [
    (
        PETS,
        r"B ¦ b ¦ (B) ¦ B. ¦ **B** ¦ \text{B} ¦ \boxed{B} ¦ Option B ¦ The answer is (B). ¦ a cat ¦ Cat ¦ B) a cat"
        " ¦ B. A cat. ¦ B: a cat ¦ B - a cat ¦ (B) cat ¦ a cat (B)",
        "A ¦ E ¦ a dog ¦ B) a dog ¦ A) a cat ¦ B or C ¦ B, C ¦ BC ¦ B/C ¦ B) a cat or a dog ¦ B) a cat C) A and B"
        " ¦ a cat or a dog ¦ a cat (A) ¦ not B ¦ A and B ¦ 1 ¦ 2 ¦ maybe B",
    ),
    (Problem("", "C", options=PETS.options), "C ¦ A and B ¦ C) A and B", "A ¦ A or B"),
    (Problem("", "A", options=("1/2", "5 m", "5 cm")), r"0.5 ¦ \frac12 ¦ A) 0.5", "5 ¦ 0.5 or 5 ¦ 0.5 option B"),
    (Problem("", "B", options=("1/2", "5 m", "5 cm")), "5 m ¦ B) 5 m", "5 cm"),
    (Problem("", "B", options=("0.5", "1/2")), "1/2", "0.5 ¦ 2/4"),
    (Problem("", "A", options=("B", "A", "O")), "A ¦ A) B", "B ¦ O"),
    (Problem("", "B", options=("AA", "Aa", "aa")), "Aa ¦ B) Aa", "AA ¦ aa ¦ B) AA ¦ B. aa ¦ AA (B)"),
    (Problem("", "A", options=("x", "-x")), 'A) x ¦ A - x ¦ "A"', "A) - x ¦ A: – x ¦ A - -x"),
    (Problem("", "A", options=("4", "5")), "A) - 4 ¦ A.4", "A) - 5 ¦ A) -4"),
    (Problem("", "B", options=("y", "y'", "y''")), "y' ¦ B) y'", "B) y ¦ B) y''"),
    (Problem("", "B", options=("a", "'a'", 'say "a"')), "B) 'a'", "B) a"),
    (Problem("What is 45/9?\nA) 5\nB) 6", "A"), "5.0 ¦ A) 5", "45/9 ¦ 5 less ¦ beyond all 5 ¦ 5 mil"),
    (Problem("Which?\nA.red B.blue", "B"), "blue ¦ B.blue", "B.red"),
    (Problem("Which?\na. red\nb. blue\nAnswer with a letter.", "b"), "B ¦ blue", "a ¦ red"),
    (Problem("The options are in a picture.", "C"), "(C) ¦ C) 7", "D ¦ C or D"),
]


def mistakes(grade, problem, right, wrong):
    return [a for a in right.split(" ¦ ") if not grade(problem, a)] + [
        a for a in wrong.split(" ¦ ") if grade(problem, a)
    ]


@pytest.mark.parametrize("gold", TEXTS)
def test_text(gold):
    assert mistakes(text.grade, Problem("", gold), *TEXTS[gold]) == []


def test_any_accepted_text_is_right_and_case_counts_where_it_is_asked_for():
    assert (
        mistakes(text.grade, Problem("", "lorry", accepted=("truck",)), "Lorry ¦ a truck", "van ¦ truck or van") == []
    )
    assert mistakes(text.grade, Problem("Write cat in upper case.", "CAT"), "CAT.", "cat") == []


@pytest.mark.parametrize(("problem", "right", "wrong"), CHOICES)
def test_choice(problem, right, wrong):
    assert mistakes(choice.grade, problem, right, wrong) == []


def test_one_option_is_one_vote():
    assert {choice.canonical(answer) for answer in ("B", "(b)", "B) a cat", "B.")} == {"b"} != {choice.canonical("Bat")}


@pytest.mark.parametrize("grader", ["math", "text", "choice"])
def test_a_hedge_is_wrong_under_every_grader(grader):
    forms = [f"<answer>{{}}{joint}{{}}</answer>" for joint in (" or ", ", ", "/", " and ", "\n", " ", "; maybe ", ": ")]
    forms += ["<answer>{}</answer><answer>{}</answer>", r"\boxed{{{}}} or \boxed{{{}}}", "<answer>{}</answer> or {}"]
    task, rng = tasks.make_task(grader, Splits([], [], [])), random.Random(0)
    for _ in range(8):
        options = tuple(rng.sample(["red", "green", "blue", "17", "23"], 3))
        problem = Problem("", "A", options=options) if grader == "choice" else Problem("", options[0])
        right, wrong = rng.choice([problem.answer, options[0]]), rng.choice(options[1:] + ("B",) * (grader == "choice"))
        assert task.verdict(problem, parse(f"<answer>{right}</answer>").answer)
        for form in forms:
            # To the math grader, a word before or after a number may be its label or its unit.
            mixed = grader == "math" and right.isdigit() != wrong.isdigit() and not re.search("or|,|><", form)
            for pair in [] if mixed or (grader == "math" and ":" in form) else [(right, wrong), (wrong, right)]:
                assert task.verdict(problem, parse(form.format(*pair)).answer) is False, form.format(*pair)


PROSE = (
    "Weighing everything up points to @. ¦ Therefore, @ ¦ My conclusion: $@$ ¦ After some thought I pick **@**."
    " ¦ Looking closely shows that it is @, because nothing heavier was listed. ¦ @ is what I found."
    " ¦ Nach kurzer Überlegung ergibt sich @. ¦ We compare them.\n\\[ @ \\]\nThat settles the matter."
)
HEDGES = (
    "I would say @ or #. ¦ I would say # or @. ¦ It is probably @. ¦ It is surely not @. ¦ It cannot be @."
    " ¦ I would say @, #. ¦ I would say #, @. ¦ I would say @ and #. ¦ I would say # and @. ¦ I would say @/#."
    " ¦ I would say @ (#). ¦ I would say @. # ¦ I would say @\n# ¦ # @ ¦ Could it be @? ¦ I pick @, but # fits."
    " ¦ I pick @. The answer is #. ¦ I pick @. # is possible too. ¦ Es ist # oder @. ¦ Es ist nicht @."
    " ¦ Puede ser # o @. ¦ I pick @. Wait, that is a mistake. ¦ Some say @, which is wrong. ¦ I would say @ #"
)


@pytest.mark.parametrize(
    ("grader", "problem", "other"),
    [
        ("math", Problem("How heavy?", "17"), "23"),
        ("math", Problem("How heavy?", "2x + 1"), "3x"),
        ("math", PETS, "C"),
        ("text", Problem("Which metal?", "lead"), "tin"),
        ("choice", PETS, "C"),
        ("choice", PETS, "dog"),
    ],
)
def test_one_box_in_prose_is_the_answer_unless_the_prose_hedges(grader, problem, other):
    task = tasks.make_task(grader, Splits([], [], []))

    def paid(boxed):
        forms = f"{PROSE} ¦ {HEDGES}".split(" ¦ ")
        texts = {form: form.replace("#", other).replace("@", rf"\boxed{{{boxed}}}") for form in forms}
        return [form for form in forms if task.verdict(problem, parse(f"<answer>{texts[form]}</answer>").answer)]

    assert (paid(problem.answer), paid(other)) == (PROSE.split(" ¦ "), [])


@pytest.mark.parametrize(
    ("golds", "kind"),
    [
        (r"12 ¦ 3/4 ¦ Oslo", "math"),
        (r"12 eggs ¦ 2x + 1 ¦ sin x ¦ ab ¦ \text{even}", "math"),
        ("infinitely many ¦ no solution ¦ Yes", "math"),
        ("025 ¦ 007", "math"),
        ("Yes ¦ no ¦ Yes ¦ 4", "math"),
        ("She has 4 pens. ¦ It takes 3 days.", "math"),
        ("Oslo ¦ Fe ¦ 1969", "text"),
        ("NaCl ¦ CH4 ¦ 4", "text"),
        ("0011 ¦ 2024-05-01 ¦ 4 July 1776", "text"),
        ("北京 ¦ Москва", "text"),
        ("yes ¦ no", "text"),
        ("} ] ¦ > ) ¦ )", "text"),
        ("∞ ¦ ∅ ¦ π/2 ¦ θ", "math"),
    ],
)
def test_the_golds_choose_the_grader(golds, kind):
    task = kinds.task_for(Splits([Problem("Q?", gold) for gold in golds.split(" ¦ ")], [], []))
    assert (
        task.kind == kind
        and task.splits.why.startswith(f"{kind}, since")
        and bool(task.splits.notes) == (kind == "text")
    )


def test_the_math_grader_leaves_out_a_gold_that_is_a_sentence():
    sentences = ["She has 4 pens.", "3 bags of 2 make 6.", "We get $x = 5$, so the sum is $11$"]
    values = ["12 apples per day.", "f(x) = 0 for all real numbers x.", "1 and 2 and 3 or 4."]
    problems = [Problem("Q?", gold) for gold in sentences + values]
    assert list(tasks.make_task("math", Splits([], [], [])).unusable(problems)) == problems[:3]


def test_options_choose_the_choice_grader_unless_another_is_named():
    splits = Splits([PETS, Problem("Which? (A) 1 (B) 2", "B"), Problem("Q?", "7")], [], [])
    task = kinds.task_for(splits)
    assert task.kind == "choice" and list(task.unusable(splits.train)) == splits.train[2:]
    for grader in "math", "text":
        task = kinds.task_for(splits, grader=grader)
        assert task.kind == grader and task.verdict(PETS, "a cat") and not task.verdict(PETS, "a dog")
