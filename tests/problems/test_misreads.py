"""Layouts in which the usual names alone would ask or judge the wrong thing."""

import pytest
from PIL import Image
from saving import offered, write

from agonlib.errors import UserError
from agonlib.problems import kinds, screening, tasks
from agonlib.problems.sources import every_problem, load, read_problems, read_questions
from agonlib.settings import preset
from agonlib.task import Problem

ASK = "How many legs have 3 hens?"
EARLIER = (("user", "A hen has 2 legs. And 2 hens?"), ("assistant", "4"))


@pytest.fixture(params=[".jsonl", ".csv", ".parquet"])
def save(tmp_path, request):
    return lambda *rows: write(tmp_path / f"a{request.param}", rows)


def chat(*turns):
    return [{"role": role, "content": text} for role, text in turns]


@pytest.mark.parametrize("name", ["text", "facts", "story", "document", "hypothesis", "background"])
def test_another_column_is_named_and_shown_only_when_asked_for(save, name):
    path = save({"instruction": ASK, "input": "", "output": "6", name: "They have 6."})
    splits = load(path)
    assert splits.everything == [Problem(ASK, "6")] and f"not shown the columns '{name}'" in splits.notes[0]
    assert read_problems(path, [f"show={name},input"]) == [Problem(f"They have 6.\n\n{ASK}", "6")]


@pytest.mark.parametrize(
    ("name", "before", "last", "reply"),
    [
        ("prompt", (("system", "Hens are whole."),), ASK, ()),
        ("prompt", (), f"Hens are whole. {ASK}", ()),
        ("messages", (("system", "Hens are whole."), *EARLIER), ASK, (("assistant", "6"),)),
    ],
)
def test_a_chat_beside_its_question_is_asked_once(save, name, before, last, reply):
    path = save({"question": ASK, "answer": "6", name: chat(*before, ("user", last), *reply)})
    splits = load(path)
    assert splits.everything == [Problem(last, "6", before=before)] and "not shown" not in " ".join(splits.notes)
    assert read_problems(path, ["problem=question"]) == [Problem(ASK, "6")]


@pytest.mark.parametrize(
    "other",
    [
        {"messages": chat(("user", f"{ASK} Is 6 right?"), ("assistant", "Yes"))},
        {"chosen": chat(("user", ASK), ("assistant", "6"))},
        {"edges": [["a", "b"], ["b", "c"]], "history_score": "3", "history": ""},
    ],
)
def test_what_only_looks_like_earlier_turns_is_left_alone(save, other):
    assert read_problems(save({"question": ASK, "answer": "6"} | other)) == [Problem(ASK, "6")]


@pytest.mark.parametrize(
    ("name", "cell", "before"),
    [
        ("history", [[text for _, text in EARLIER]], EARLIER),
        ("previous", [[text for _, text in EARLIER]], EARLIER),
        ("chat_history", [text for _, text in EARLIER], EARLIER),
        ("dialog", chat(*EARLIER), EARLIER),
        ("messages", chat(*EARLIER), EARLIER),
        ("turns", [dict(EARLIER)], EARLIER),
        ("prompt", chat(("system", "Count.")), (("system", "Count."),)),
        ("dialog", chat(*EARLIER, ("user", ASK)), EARLIER),
    ],
)
def test_earlier_turns_are_not_dropped(save, name, cell, before):
    path = save(*[{"question": "One?", "answer": "1", name: []}] * 70, {"question": ASK, "answer": "6", name: cell})
    columns = offered(f"'{name}' may hold earlier turns", load, path, keep_columns=False)
    assert Problem(ASK, "6", before=before) in load(path, columns=columns).everything
    assert read_problems(path, ["history="])[-1] == Problem(ASK, "6")


def test_a_history_that_is_plain_text_can_be_shown(save):
    path = save({"question": ASK, "answer": "6", "History": "We spoke of hens."})
    for cause, columns in ("'History' may hold", ()), ("holds no turns", ["history=history"]):
        [problem] = read_problems(path, offered(cause, load, path, columns=columns))
        assert problem.text == f"We spoke of hens.\n\n{ASK}"


@pytest.mark.parametrize(
    "template",
    [
        "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n<think>",
        "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|>",
        "<s>[INST] {} [/INST]",
        "<bos><start_of_turn>user\n{}<end_of_turn>\n<start_of_turn>model",
        "Be brief.<｜User｜>{}<｜Assistant｜>",
        "<|user|>\n{}</s>\n<|assistant|>",
        "<|start_of_role|>user<|end_of_role|>{}<|end_of_text|>",
        "<bos><|turn>user\n{}<turn|>\n<|turn>model",
    ],
)
def test_a_prompt_is_not_templated_twice_unless_that_is_asked_for(save, template):
    path = save({"prompt": template.format(ASK), "answer": "6"})
    assert offered("chat template", load, path, columns=["problem=prompt"]) == ["problem={prompt}", "gold=answer"]
    splits = load(path, columns=offered("chat template", read_questions, path))
    assert splits.everything == [Problem(template.format(ASK), "6")] and "chat template" in splits.notes[0]


def test_a_system_prompt_in_a_template_beside_its_question_is_not_dropped(save):
    prompt = f"<|im_start|>system\nCount.<|im_end|>\n<|im_start|>user\n{ASK}<|im_end|>"
    path = save({"question": ASK, "prompt": prompt, "answer": "6"})
    assert read_problems(path, offered("a system prompt inside a chat template", load, path)) == [Problem(ASK, "6")]


@pytest.mark.parametrize(
    ("text", "noted"),
    [
        ("Does <|im_start|> come before <|im_end|>?", False),
        ("<|endoftext|> has how many letters?", False),
        ("Is <|psi|> or <|phi|> larger?", False),
        (f"User: {ASK}\nAssistant:", True),
    ],
)
def test_a_question_about_tokens_is_no_template(save, text, noted):
    splits = load(save({"prompt": text, "answer": "6"}))
    assert splits.everything == [Problem(text, "6")] and bool(splits.notes) == noted


@pytest.mark.parametrize(
    "gold",
    [
        "<answer>\n6\n</answer>",
        "<ANSWER>6</ANSWER>",
        "<think>Is it \\boxed{5}? <answer>5</answer> No, the answer is more.</think>\n<answer>6</answer>",
        "<reasoning>Each of the three hens has two legs and so we double it</reasoning><answer>\\boxed{6}</answer>",
        "<solution>3 * 2</solution> <answer>The answer is 6.</answer>",
        "<SOLUTION>6</SOLUTION>",
    ],
)
def test_a_gold_in_answer_tags_is_what_they_hold(save, gold):
    assert read_problems(save({"question": ASK, "solution": gold})) == [Problem(ASK, "6")]


def test_tags_that_are_no_one_answer(save):
    golds = ["<b>6</b>", "<answer>6</answer> or <answer>7</answer>", "<answer> </answer>"]
    path = save(*({"question": f"Q{n}?", "answer": gold} for n, gold in enumerate(golds)))
    splits = load(path)
    assert [p.answer for p in splits.everything] == golds[:1] and len(splits.notes) == 2
    assert [p.answer for p in read_problems(path, ["gold={answer}"])] == golds


@pytest.mark.parametrize("name", ["label", "Correct"])
@pytest.mark.parametrize("labels", [["True", "False", "Unknown"], ["TRUE", "FALSE"], [True, False]])
def test_true_and_false_are_answers(save, name, labels):
    path = save(*({"question": f"Q{n}?", name: label} for n, label in enumerate(labels)))
    task = kinds.task_for(load(path, all_to_test=True))
    problems = sorted(task.splits.test, key=lambda problem: problem.text)
    paid = [[label for label in labels if task.verdict(problem, str(label))] for problem in problems]
    assert paid == [[label] for label in labels]


def test_a_verdict_on_another_column_is_no_answer(save):
    path = save({"prompt": ASK, "completion": "5", "label": False})
    assert load(path, need_gold=False).everything == [Problem(ASK)]
    assert read_problems(path, offered("may be a verdict", load, path)) == [Problem(ASK, "false")]


@pytest.mark.parametrize("text", ["['ant', 'bee']", '["ant","bee"]', "['ant' 'bee']", '[ "ant", "bee" ]'])
def test_a_list_written_as_text_is_the_whole_answer_or_a_choice_as_the_user_says(save, text):
    path = save({"question": "Sort: bee ant", "answer": text})
    task = kinds.task_for(load(path, columns=offered("a list written as text", load, path)))
    [problem] = task.splits.everything
    assert task.verdict(problem, text) and not task.verdict(problem, "ant") and not task.verdict(problem, "bee")
    either = [Problem("Sort: bee ant", "ant", accepted=("bee",))]
    assert read_problems(path, ["accepted=answer"]) == either
    assert read_problems(save({"question": "Sort: bee ant", "answers": text})) == either


@pytest.mark.parametrize("name", ["image", "figure"])
def test_a_row_is_not_asked_without_its_picture_unless_that_is_asked_for(save, tmp_path, name):
    Image.new("RGB", (4, 4)).save(tmp_path / "hens.png")
    path = save({"question": ASK, name: "hens.png", "answer": "6"})
    for read in load, read_questions:
        assert offered("a picture", read, path)[1] == ("image=" if name == "image" else "image=figure")
    assert offered("cannot see", load, path, columns=[f"image={name}"])[1] == "image="
    assert read_problems(path, ["image="]) == [Problem(ASK, "6")]
    task = tasks.load_task(path, columns={"image": name})
    assert (
        task.splits.train[0].image.open().size == (4, 4) and every_problem(path, [f"image={name}"]) == task.splits.train
    )
    with pytest.raises(UserError, match="cannot show to pocket"):
        screening.prepare(task, preset())
