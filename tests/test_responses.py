"""What is taken from a response, and what never passes to the rival."""

import random

import pytest

from agonlib.responses import Response, parse

IDEAL = "<think>SECRET</think>\nAdd them.\n<answer>ANSWER</answer>"


def test_an_ideal_response_has_three_parts():
    assert parse(IDEAL, thinking=True) == Response("Add them.", "ANSWER", True)
    assert parse("Add them. <answer>4</answer>") == Response("Add them.", "4", True)


@pytest.mark.parametrize(
    "text, answer",
    [
        ("<think>so <answer>1</answer></think> no answer", None),
        (r"<think>\boxed{1}</think> it is 1", None),
        ("<think>x</think> <answer>1</answer> or <answer>2</answer>", None),
        ("<think>x</think> <answer>1</answer> <answer>1</answer>", "1"),
        (r"<think>x</think> <answer>1</answer> \boxed{2}", "1"),
        (r"<think>x</think> so \boxed{\frac{1}{2}}", r"\frac{1}{2}"),
        ("<think>x</think> s <answer> </answer>", None),
        ("<think>x</think> s <answer>1", None),
        ("<think>x</think> s <answer>1</answer> and more", "1"),
        ("s <answer>1</answer>", "1"),
    ],
)
def test_one_answer_is_taken_from_after_the_thinking_and_these_earn_no_format(text, answer):
    response = parse(text, thinking=True)
    assert (response.answer, response.well_formed) == (answer, False)


def test_no_cut_and_no_missing_tag_lets_the_reasoning_or_the_answer_through():
    damaged = [IDEAL] + [IDEAL.replace(tag, "") for tag in ("<think>", "</think>", "<answer>", "</answer>")]
    for text in damaged[:3] + damaged[4:]:
        for end in range(len(text) + 1):
            summary = parse(text[:end], thinking=True).summary
            assert "SEC" not in summary and "ANS" not in summary
    assert parse(damaged[3], thinking=True).summary == ""


def test_in_any_order_of_blocks_only_plain_text_is_passed_on():
    blocks = ["<think>SECRET</think>", "<answer>ANSWER</answer>", r"\boxed{ANSWER}", " plain "]
    rng, passed = random.Random(0), 0
    for _ in range(2000):
        text = "".join(rng.choices(blocks, k=rng.randint(1, 6)))
        summary = parse(text[: rng.randint(len(text) // 2, len(text))], thinking=rng.random() < 0.5).summary
        assert "SEC" not in summary and "ANS" not in summary
        passed += "plain" in summary
    assert passed > 200


MARKED = [
    "<answer>72",
    "<answer>72</answer",
    "<answer> 72 </ans>",
    "<answer>72<answer>",
    "<answer>72</",
    "<answer>72<\\answer>.",
    "<answer>72[/answer]",
    "**Final Answer:** 72",
    "**Final Answer**: **72**.",
    "**Answer: 72**",
    "Answer: 72\nAnswer: 72",
    "### Final Answer\n\n72",
    "The final answer is 72.",
    "#### 72",
]


@pytest.mark.parametrize("ending", MARKED)
def test_a_plainly_marked_answer_counts_once_the_model_has_finished_and_loses_the_format(ending):
    assert parse(f"Add them.\n{ending}", finished=True) == Response("Add them.", "72", False)
    assert parse(f"Add them.\n{ending}").answer is None  # cut off, it may be the start of 720
    assert parse(f"<think>Add them.\n{ending}", thinking=True, finished=True) == Response("", None, False)


@pytest.mark.parametrize(
    "text",
    [
        "So she has 72.",
        "Answer: 72\nFinal answer: 27",
        "<answer>72</answer> or <answer>27",
        "<answer>",
        "#### Step 1\nAdd them.",
        "Let us find the answer: first add.",
    ],
)
def test_an_unmarked_number_or_a_hedge_is_no_answer(text):
    assert parse(text, finished=True).answer is None


@pytest.mark.parametrize(
    "mention",
    [
        "It goes between <answer> and </answer>.",
        "I use the `<answer>` and `</answer>` tags.",
        "The form is <answer>...</answer>.",
        "I put it in <answer></answer> tags.",
        "The form is <answer>your answer here</answer>.",
        "I put it in <answer> tags.",
    ],
)
def test_a_tag_that_is_only_spoken_of_is_no_second_answer(mention):
    before = parse(f"{mention} Add them.\n<answer>72</answer>", finished=True)
    assert before.answer == "72" and before.summary.endswith("Add them.")
    assert parse(f"<answer>72</answer>\n{mention}", finished=True).answer == "72"
    assert parse(mention, finished=True).answer is None


@pytest.mark.parametrize("after", [" or 27", ", or maybe 27.", "\nAlternatively, 27.", " (possibly 27)"])
def test_a_second_offer_after_the_block_is_a_hedge(after):
    assert parse(f"Add them. <answer>72</answer>{after}").answer is None
