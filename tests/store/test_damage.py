"""A damaged file gets one line, and nothing is written over it."""

import json
import random
import shutil

import pytest
import torch
from conftest import ROOT, refusal, same_run

import eval as evaluate
import train
from agonlib.errors import UserError
from agonlib.store import checkpoints, resuming
from agonlib.store.runs import Run

pytestmark = pytest.mark.usefixtures("no_pictures")
ADAPTER = "adapters/b/adapter_model.safetensors"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.mark.parametrize("name", ["checkpoint.safetensors", "snapshots/000002.safetensors", ADAPTER])
def test_weights_whose_second_half_is_zeros_are_refused(copy, name, capsys):
    (copy / "outcomes.json").unlink()
    content = (copy / name).read_bytes()
    (copy / name).write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    before, new = contents(copy), copy.with_name("new")
    for main, *flags in (
        (train.main, "--resume", "--out", copy),
        (train.main, "--init", copy, "--out", new),
        (evaluate.main, copy),
        (evaluate.main, copy, "--export", new),
    ):
        assert f"{copy / name} is damaged" in refusal(capsys, main, *flags)
    assert contents(copy) == before and not new.exists()


def test_changed_outcomes_are_refused_and_the_cure_restores_them_and_an_adapter(copy, finished, capsys):
    saved = json.loads((copy / "outcomes.json").read_bytes())
    for damaged in (saved | {"step": 5}, {key: value for key, value in saved.items() if key != "digest"}, []):
        (copy / "outcomes.json").write_text(json.dumps(damaged))
        assert "outcomes.json is damaged" in refusal(capsys, evaluate.main, copy)
        assert "outcomes.json is damaged" in refusal(capsys, train.main, "--resume", "--out", copy)
    for name in ("outcomes.json", ADAPTER):
        (copy / name).unlink()
    train.main(["--resume", "--out", str(copy)])
    assert same_run(copy, finished)


def test_any_flipped_bit_or_cut_is_noticed(copy):
    rng, path = random.Random(0), copy / checkpoints.CHECKPOINT
    checkpoints.write(path, {"step": torch.tensor(3), "z/w": torch.ones(5), "a/w": torch.ones(3).half()})
    sound = path.read_bytes()
    assert checkpoints.read(path).keys() == {"step", "z/w", "a/w"}
    for i, byte in enumerate(sound):
        for damaged in (sound[:i], sound[:i] + bytes([byte ^ 1 << rng.randrange(8)]) + sound[i + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(UserError, match="checkpoint.safetensors is damaged"):
                resuming.verify(Run(copy))


def test_a_kill_between_any_two_writes_raises_no_false_alarm(copy, monkeypatch):
    game, step = evaluate.load_game(copy)
    real, checked = checkpoints.write_atomically, []

    def write(path, content):
        resuming.verify(Run(copy))
        real(path, content)
        checked.append(resuming.verify(Run(copy)))

    monkeypatch.setattr(checkpoints, "write_atomically", write)
    for parameter in checkpoints.weights(game.players).values():
        parameter.data += 1
    checkpoints.save(Run(copy), game.players, step, step)
    assert len(checked) == 8


def test_a_resumed_folder_of_format_1_stays_one_and_keeps_the_bytes_of_its_adapters(tmp_path):
    release = ROOT / "tests" / "release" / "finished"
    run = Run(shutil.copytree(release, tmp_path / "run"))
    game, step = evaluate.load_game(run.path)
    checkpoints.save(run, game.players, step, step)
    assert (run.path / ADAPTER).read_bytes() == (release / ADAPTER).read_bytes()
    resuming.verify(run)
    assert run.config["format_version"] == 1 and run.read("outcomes.json")["step"] == step
