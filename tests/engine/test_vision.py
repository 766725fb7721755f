"""Pictures: from a user's file, through a tiny random model of SmolVLM's class, against that class's own route."""

import io
import json
import random
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from conftest import ROOT, byte_tokenizer, close, gradient, refusal
from peft import PeftModel
from PIL import Image
from scipy import ndimage

import agon
import eval as evaluate
import train
from agonlib.analysis.results import Study
from agonlib.arenas import shapes
from agonlib.errors import UserError
from agonlib.measure import saved
from agonlib.problems import kinds, screening, sources, tasks
from agonlib.rollouts import Sampling
from agonlib.settings import preset
from agonlib.store.runs import Run

pytestmark = pytest.mark.usefixtures("no_pictures")
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{% if m.content is string %}{{ m.content }}{% else %}{% for x in m.content %}"
    "{{ x.text if x.type == 'text' else '<image>' }}{% endfor %}{% endif %}<|im_end|>{% endfor %}"
    "{{ '<|im_start|>' if add_generation_prompt }}"
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("seeing"), byte_tokenizer("qwen3")
    tokenizer.chat_template = TEMPLATE
    tokenizer.add_tokens(["<image>", "<fake_token_around_image>", "<global-img>"], special_tokens=True)
    images = transformers.Idefics3ImageProcessorPil(max_image_size={"longest_edge": 32})
    processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=TEMPLATE)
    size = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = size | {"model_type": "llama", "vocab_size": len(tokenizer), "initializer_range": 0.08, "pad_token_id": None}
    vision, slot = size | {"image_size": 32, "patch_size": 8}, tokenizer.convert_tokens_to_ids("<image>")
    torch.manual_seed(0)
    config = transformers.Idefics3Config(text_config=text, vision_config=vision, image_token_id=slot, pad_token_id=0)
    transformers.Idefics3ForConditionalGeneration(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def noise(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (20, 30, 3), dtype=np.uint8))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "my pictures").mkdir()
    for i in range(12):
        noise(i).save(tmp_path / "my pictures" / f"{i}.png")
    rows = "".join(f"How many?,my pictures{'/' if i % 2 else chr(92)}{i}.png,{i}\n" for i in range(12))
    (tmp_path / "count.csv").write_text(f"Question,Image,Answer\n{rows}")
    return tmp_path / "count.csv"


@pytest.mark.parametrize("decoder", ["auto", "stock"])
def test_sampling_and_the_gradient_equal_those_of_the_processor_and_the_pixels(model, file, decoder):
    settings = preset("shapes", model=model, max_tokens=4, examples=False, dtype="float32", decoder=decoder)
    task = tasks.task_of(replace(settings, data=str(file)))
    game = agon.Game(agon.ARMS["agon"], task, settings)
    b, processor = game.players[1], transformers.AutoProcessor.from_pretrained(model)
    rollouts = game.draft(b, task.splits.train[:2] * 2, Sampling((0,), 1.0, 1.0))
    for i, r in enumerate(rollouts):
        r.advantage = i - 1.5
    game.backward(b, rollouts, {})
    ours = gradient(b)
    b.optimizer.zero_grad()
    b.base.peft.set_adapter(b.adapter)
    for r in rollouts:
        system, user = ({"role": x, "content": y} for x, y in task.turns(r.problem.text, None, game.settings, False))
        user["content"] = [{"type": "image"}, {"type": "text", "text": user["content"]}]
        text = processor.apply_chat_template([system, user], add_generation_prompt=True)
        tile = {"size": {"longest_edge": 32}, "do_image_splitting": False, "return_tensors": "pt"}
        given = processor(text=text, images=[r.problem.image.open()], **tile)
        prompt = b.base.peft(input_ids=given.input_ids, pixel_values=given.pixel_values, use_cache=True)
        rest = b.base.peft(input_ids=torch.tensor([r.completion.tokens]), cache=prompt.cache)
        logits = torch.cat([prompt.logits[0, -1:], rest.logits[0, :-1]])
        slow = logits.log_softmax(-1)[range(len(r)), r.completion.tokens]
        assert r.completion.logprobs == pytest.approx(slow.tolist(), abs=1e-4)
        (-r.advantage * slow.sum() / sum(map(len, rollouts))).backward()
    assert close(ours, gradient(b), 1e-3)
    changed = [name for name, m in b.base.model.named_modules() if "4bit" in type(m).__name__ or "lora_" in name]
    assert changed and all("text_model" in name for name in changed)


def test_a_file_of_pictures_trains_is_scored_blank_and_predicts(model, file, tmp_path, capsys):
    brief = "--steps 1 --problems 1 --group 2 --max-tokens 3 --no-examples --dtype float32".split()  # noqa: SIM905
    train.main([*brief, "--data", str(file), "--model", model, "--out", str(run := tmp_path / "run")])
    assert "agon-blank" in Run(run).read("outcomes.json")["methods"]
    assert (
        sum(Run(run).config["problems"][part] for part in ("train", "validation", "test")) == 12
    )  # one question, and no duplicate
    plain = transformers.AutoModelForImageTextToText.from_pretrained(model)
    adapted = PeftModel.from_pretrained(plain, run / "adapters" / "b")
    assert all(p.any() for name, p in adapted.named_parameters() if "lora_B" in name)
    capsys.readouterr()
    evaluate.main([str(run), "--predict", str(file), "--json"])
    assert len(json.loads(capsys.readouterr().out)["predictions"]) == 12
    assert "text alone" in refusal(capsys, evaluate.main, run, "--export", tmp_path / "exported")
    with pytest.raises(UserError, match="a picture, which this model cannot see"):
        tasks.task_of(preset(data=str(file)))
    with pytest.raises(UserError, match="cannot show to pocket"):
        screening.prepare(tasks.task_of(Run(run).settings), preset())


@pytest.mark.parametrize("grader", ["math", "text", "choice"])
def test_a_file_with_pictures_gets_examples_about_pictures_in_its_graders_form(file, grader):
    both = (sources.load(str(file), sees=lambda: True, columns=columns) for columns in ((), ["image="]))
    seen, blind = (kinds.task_for(splits, grader=grader) for splits in both)
    assert len(seen.examples) > 1 and not set(seen.examples) & set(blind.examples)
    for example in seen.examples:
        named = re.search(rf"{example.answer}\) (.*)", example.problem)[1] if grader == "choice" else example.answer
        assert named in example.summary


@pytest.mark.parametrize("grader", ["math", "text"])
def test_new_problems_are_asked_with_the_examples_of_training(model, file, tmp_path, grader):
    brief = f"--steps 1 --problems 1 --group 2 --max-tokens 3 --grader {grader} --dtype float32".split()
    train.main([*brief, "--data", str(file), "--model", model, "--out", str(tmp_path / "run")])
    trained = tasks.task_of((run := Run(tmp_path / "run")).settings)
    file.unlink()  # predicting does without it
    assert saved.task_for_new_problems(run).examples == trained.examples


@pytest.mark.parametrize("damage, cause", [(None, "missing"), (b"<html>", "broken"), (slice(200), "broken")])
def test_a_missing_or_broken_image_is_named_with_its_row(file, damage, cause):
    picture = file.parent / "my pictures" / "5.png"
    content = picture.read_bytes()
    picture.unlink()
    if damage:
        picture.write_bytes(content[damage] if isinstance(damage, slice) else damage)
    with pytest.raises(UserError, match=f"count.csv, line 7: the image 'my pictures/5.png' is {cause}"):
        sources.load(str(file), sees=lambda: True)


def test_parquet_holds_its_pictures_and_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was held on its side
    noise(0).save(saved := io.BytesIO(), "jpeg", exif=exif)
    cells = [[{"bytes": saved.getvalue(), "path": "gone.jpg"}], []]
    pq.write_table(pa.table({"prompt": ["a", "b"], "answer": ["1", "2"], "images": cells}), tmp_path / "x.parquet")
    splits = sources.load(str(tmp_path / "x.parquet"), all_to_test=True, sees=lambda: True)
    shown, plain = sorted(splits.test, key=lambda problem: problem.text)
    assert shown.image.open().size == (20, 30) and plain.image is None
    assert shown.columns["images"] == [{"bytes": None, "path": "gone.jpg"}]


def test_a_deep_picture_keeps_its_contrast_and_a_message_may_mark_its_place(tmp_path):
    Image.fromarray(np.array([[900, 4000]], dtype=np.uint16)).save(tmp_path / "scan.png")
    message = {"role": "user", "content": [{"type": "text", "text": "Which side is lit?"}, {"type": "image"}]}
    (tmp_path / "a.jsonl").write_text(json.dumps({"messages": [message], "images": ["scan.png"], "answer": "right"}))
    [problem] = sources.load(str(tmp_path / "a.jsonl"), sees=lambda: True).train
    assert problem.text == "Which side is lit?"
    assert np.array(problem.image.open().convert("RGB"))[0, :, 0].tolist() == [0, 255]


def test_a_shapes_picture_holds_as_many_patches_of_its_colour_as_its_answer_says():
    for seed in range(60):
        problem = shapes.make_problem(1 + seed % 6, random.Random(seed))
        colour = list(bytes.fromhex(shapes.COLOURS[problem.text.split()[2]][1:]))
        assert ndimage.label((np.array(problem.image.open()) == colour).all(-1))[1] == int(problem.answer)


def test_the_docs_print_the_recorded_shapes_runs():
    page = (ROOT / "docs" / "results.md").read_text("utf-8")
    table = {cells[0]: cells[2] for cells in Study.load(ROOT / "data" / "runs" / "shapes").table()}
    [line] = [line for line in page.splitlines() if "--preset shapes" in line]
    assert all(table[method] in line for method in ("zero-shot", "agon", "grpo"))
