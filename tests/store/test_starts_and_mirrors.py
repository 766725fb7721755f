"""--init, --eval-every and --log."""

import json
import shutil
import struct
from importlib import metadata

import pytest
import torch
from conftest import QUICK, ROOT, make_game, metrics, refusal, same_run

import agon
import train
from agonlib.analysis import plots
from agonlib.loop import mirrors, starts
from agonlib.loop.recorder import Recorder
from agonlib.settings import preset
from agonlib.store import checkpoints
from agonlib.store.runs import Run

pytestmark = pytest.mark.usefixtures("no_pictures")
SMALL = ["--steps", "2", "--eval-problems", "2", "--eval-samples", "1", "--max-tokens", "48"]


def main(*flags):
    train.main(list(map(str, flags)))


def numbers(lines):
    return {(line["step"], name): x for line in lines for name, x in line.items() if name != "step" and x is not None}


def cut_at(step, monkeypatch, *flags):
    real = agon.Game.round

    def play(game, problems, now):
        if now == step:
            raise KeyboardInterrupt
        return real(game, problems, now)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(agon.Game, "round", play)
        main(*flags)


def test_validation_changes_no_training_and_tensorboard_mirrors_a_resumed_run(finished, tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    cut_at(2, monkeypatch, *QUICK, "--eval-every", 3, "--log", "tensorboard", "--out", tmp_path)
    main("--resume", "--out", tmp_path)
    run, lines = Run(tmp_path), Run(tmp_path).lines("metrics.jsonl")
    assert [line["step"] for line in lines if "validation/pass@1" in line] == [2, 3]
    assert lines[-1]["validation/pass@1"] == run.read("outcomes.json")["validation"]["ab"]
    plain = [{name: x for name, x in line.items() if not name.startswith("validation/")} for line in metrics(tmp_path)]
    assert plain == metrics(finished)
    shutil.copy(finished / "metrics.jsonl", tmp_path)
    assert same_run(tmp_path, finished)
    (curve,) = [line for line in plots.curves([lines]).axes[0].lines if line.get_label() == "validation"]
    assert curve.get_xydata().tolist() == [[line["step"], line["validation/pass@1"]] for line in lines[2:]]

    board = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    shown = [((event.step, name), event.value) for name in board.Tags()["scalars"] for event in board.Scalars(name)]
    assert dict(shown) == pytest.approx(numbers(lines)) and len(shown) == len(numbers(lines))


def test_wandb_mirrors_the_file_offline(finished, tmp_path, monkeypatch):
    for name in ("CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    wandb = pytest.importorskip("wandb")
    lines = Run(finished).lines("metrics.jsonl")
    with mirrors.opened(Run(tmp_path), preset(log="wandb"), lines[:2]) as mirror:
        for line in lines[2:]:
            mirror(line)
    wandb.teardown()

    # A header of 7 bytes, then records that each have a checksum, a length and a type. These fit in one block.
    log, logged = next(tmp_path.glob("wandb/offline-run-*/*.wandb")).read_bytes()[7:], []
    while log:
        _, length, _ = struct.unpack("<IHB", log[:7])
        record, log = wandb.proto.wandb_internal_pb2.Record.FromString(log[7 : 7 + length]), log[7 + length :]
        if items := {x.key or x.nested_key[0]: json.loads(x.value_json) for x in record.history.item}:
            logged.append({"step": items["_step"]} | {name: x for name, x in items.items() if name[0] != "_"})
    assert numbers(logged) == numbers(lines)


def test_init_starts_from_the_players_and_resumes_without_them(finished, tmp_path, monkeypatch, capsys):
    source = shutil.copytree(finished, tmp_path / "source")
    monkeypatch.chdir(tmp_path)
    flags = ["--init", "source", "--arm", "coop", "--kl", 0.5, *SMALL]
    main(*flags, "--out", "whole")
    assert "not the players that --init started from" in capsys.readouterr().out
    settings, theirs = Run("whole").settings, checkpoints.read(source / checkpoints.CHECKPOINT)
    assert (settings.group, settings.arm, settings.init) == (4, "coop", str(source.resolve()))
    ours = checkpoints.read(checkpoints.snapshots(Run("whole"))[0])
    assert ours and all(torch.equal(tensor, theirs[name]) for name, tensor in ours.items())

    cut_at(1, monkeypatch, *flags, "--out", "cut")
    shutil.rmtree(source)
    main("--resume", "--out", "cut")
    assert same_run(tmp_path / "cut", tmp_path / "whole")


def test_a_lone_player_starts_both_and_is_the_reference_of_the_kl_penalty(finished, tmp_path):
    alone = {
        k: v for k, v in checkpoints.read(finished / checkpoints.CHECKPOINT).items() if k.startswith(("a/", "step"))
    }
    checkpoints.write(tmp_path / checkpoints.CHECKPOINT, alone)
    shutil.copy(finished / "config.json", tmp_path)
    game = make_game(init=str(tmp_path), kl=0.1)
    with Recorder(
        Run(tmp_path / "new"), game, starts.Start(game.arm, game.task, game.settings, False, {}, set()), None
    ) as recorder:
        assert not recorder.history
    a, b = game.players
    for name, parameter in a.named_parameters.items():
        gap = (b.named_parameters[name] - parameter).abs().max()
        assert parameter.equal(alone[f"a/{name}"]) and (0 < gap < 0.01 if name.endswith(".up") else gap == 0)
    assert all(all(map(torch.equal, p.parameters, game.references[p].parameters)) for p in game.players)


def test_other_data_takes_its_own_defaults_and_the_instruction_where_it_fits(tmp_path, capsys):
    facts = {"arm": {}, "prompts": {}, "task": "math", "files": {}}
    Run(tmp_path).begin(preset("smol", data="sums.csv", rank=4, lr=0.1, instruction="Add."), facts)
    (tmp_path / checkpoints.CHECKPOINT).touch()
    same, alike, other = (
        train.read_flags(["--init", str(tmp_path), *more])[0].settings
        for more in ([], ["--data", str(ROOT / "data" / "sample_math.csv")], ["--data", "arithmetic"])
    )
    assert (same.data, same.max_tokens, same.instruction, alike.instruction) == ("sums.csv", 160, "Add.", "Add.")
    assert (other.max_tokens, other.instruction, other.rank, other.lr) == (40, None, 4, 0.1)
    assert "the run's own task, math" in (said := capsys.readouterr().err) and "Dropping the run's" in said


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--init {run}/adapters", "no run with weights"),
        ("--init {run} --rank 8", "rank 16 for pocket"),
        ("--init {run} --model-b other --dry-run", "player B"),
        ("--init {run} --arm agon latent", "cannot read the channel"),
        ("--eval-every -1", "at least 0"),
        ("--log wandb", "pip install wandb"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(flags, message, finished, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(metadata, "distributions", lambda **_: iter(()))
    assert message in refusal(capsys, train.main, *(word.format(run=finished) for word in flags.split()))
    assert not list(tmp_path.iterdir())
