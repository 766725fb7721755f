"""Running out of memory, the memory estimate, two processes, and CUDA where there is a card."""

import json
from dataclasses import replace

import pytest
import torch
from conftest import (
    COUNTDOWN,
    FAMILIES,
    PROBLEMS,
    QUICK,
    close,
    gradient,
    make_game,
    own,
    python,
    real_device,
    slow_logprobs,
    weights,
)

import agon
from agonlib import loading
from agonlib.engine import cpu, memory, player, scoring
from agonlib.errors import UserError
from agonlib.rollouts import Sampling
from agonlib.store.runs import Run

TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0"]
TORCHRUN += ["--local-addr=localhost"]
# Both processes play every problem, then learn from their own share of it.
SHARDED = """
import sys, torch, agon
from agonlib.team import team
from agonlib.problems import tasks
from agonlib.settings import preset
task = tasks.load_task("countdown")
game = agon.Game(agon.ARMS["agon"], task, preset(group=4, dtype="float32"))
problems, b, gaps = task.batch(0, 0, 5), game.players[1], []
duels = game.play(problems, 0)
for flat in ([], problems[1::2]):
    game.score(duels)
    everyone = [duel.challenge for duel in duels]
    for r in everyone:
        r.advantage *= r.problem not in flat
    game.backward(b, everyone, {})
    alone = torch.cat([p.grad.flatten() for p in b.parameters])
    mine = [r for r in everyone if r.problem in team().share(problems)]
    game.backward(b, mine, {})
    team().average_gradients(b.parameters, sum(map(len, mine)))
    gaps.append(((torch.cat([p.grad.flatten() for p in b.parameters]) - alone).norm() / alone.norm()).item())
gaps = team().gather(gaps)
if team().first:
    print(gaps)
import train
flags = sys.argv[1:]
real = agon.Game.round
agon.Game.round = lambda game, problems, step: real(game, problems, step) if step < 2 else 1 / 0
try:
    train.main(flags)
except ZeroDivisionError:
    agon.Game.round = real
    train.main([*flags, "--resume"])
"""


def test_two_processes_give_one_gradient_and_one_resumed_run(finished, tmp_path):
    (script := tmp_path / "sharded.py").write_text(f"import sys; sys.path.insert(0, '.')\n{SHARDED}")
    result = python(*TORCHRUN, script, *QUICK, "--out", tmp_path / "run", timeout=300)
    assert result.returncode == 0, result.stderr
    gaps = torch.tensor(json.loads(result.stdout.splitlines()[0]))
    # The second case leaves one process with flat groups alone.
    assert gaps.shape == (2, 2) and gaps.max() < 1e-4
    assert result.stdout.count("Report:") == 1
    for ours, theirs in zip(*(Run(x).lines("metrics.jsonl") for x in (tmp_path / "run", finished)), strict=True):
        for key in ("step", "reward", "length/draft", "grad_norm/a", "grad_norm/b"):
            assert ours[key] == pytest.approx(theirs[key], rel=0.01)


def test_out_of_memory_halves_the_batches_and_loses_nothing(monkeypatch):
    calm, tight = make_game(), make_game()
    expected, budget = calm.round(PROBLEMS[:2], 0), tight.players[0].base.budget
    failures = []

    def fails_above(most, function):
        def limited(base, batch, *rest):
            if len(batch) > most:
                failures.append(function.__name__)
                raise torch.OutOfMemoryError
            return function(base, batch, *rest)

        return limited

    monkeypatch.setattr(player, "generate", fails_above(4, player.generate))
    duels = tight.play(PROBLEMS[:2], 0)
    assert [r.text for duel in duels for r in duel] == [r.text for duel in expected.duels for r in duel]
    assert budget.sampling_rows(90) < 8

    budget.room, real, calls = memory.GB, scoring.token_logprobs, iter(range(100))

    def second_batch_fails(*arguments):  # by then half a gradient has been added up
        if next(calls) == 1:
            failures.append("token_logprobs")
            raise torch.OutOfMemoryError
        return real(*arguments)

    monkeypatch.setattr(memory, "CPU_TRAIN_TOKENS", 100)
    monkeypatch.setattr(scoring, "token_logprobs", second_batch_fails)
    tight.score(duels)
    for ours in tight.players:
        update = tight.learn(ours, own(duels, ours), 0)
        assert update.grad_norm == pytest.approx(expected.updates[ours.name].grad_norm, rel=1e-4)
    assert set(failures) == {"generate", "token_logprobs"} and budget.room == memory.GB // 2


@pytest.mark.parametrize("sampling", [True, False])
def test_running_out_of_memory_in_one_phase_leaves_the_other_its_room(sampling):
    budget, sizes = memory.Budget(memory.Shape(*[8] * 8), 2**20, True, True), iter([2**50, 1])
    budget.retry(lambda: torch.empty(next(sizes)), sampling)
    assert (budget.room, budget.sampling_room) == ((2**20, 2**19) if sampling else (2**19, 2**20))


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_running_out_of_memory_is_said_and_the_batches_grow_back(error, capsys):
    budget, errors = memory.Budget(memory.Shape(*[8] * 8), 2**20, True, True), [error]

    def work():
        if errors:
            raise errors.pop()

    budget.retry(work)
    assert budget.room == 2**19 and "learning takes half the batch" in capsys.readouterr().err
    for _ in range(3 * memory.PATIENCE):
        budget.retry(work)
    assert budget.room == budget.sampling_room == 2**20


def test_when_nothing_fits_the_cure_is_named_and_other_errors_pass():
    budget = make_game().players[0].base.budget
    with pytest.raises(UserError, match="lower --max-tokens"):
        budget.retry(lambda: torch.empty(2**50))
    assert not budget.unpack
    with pytest.raises(RuntimeError, match="shape"):
        budget.retry(lambda: torch.ones(2).view(3))


def test_what_the_backward_pass_keeps_grows_with_the_length_and_holds_no_logits(tiny):
    game = make_game(model=tiny("qwen3"), max_tokens=2)
    (short,), a = game.draft(game.players[0], PROBLEMS[:1], agon.Sampling((0,))), game.players[0]
    kept = {}
    for length in (1100, 2200):
        r = replace(short, completion=replace(short.completion, tokens=(50,) * length), advantage=1.0)
        storages, alive = {}, []

        def keep(t, storages=storages, alive=alive):
            alive.append(t)  # so that no address is used twice
            if t.shape[-1:] != (a.base.config.vocab_size,):  # a chunk of logits is spent before the next is made
                storages[t.untyped_storage().data_ptr()] = t.untyped_storage().nbytes()
            else:
                assert t.numel() <= 100 * t.shape[-1]
            return t

        with pytest.MonkeyPatch.context() as patch, torch.autograd.graph.saved_tensors_hooks(keep, lambda t: t):
            patch.setattr(scoring, "HEAD_CHUNK", 100 * a.base.config.vocab_size)
            game.backward(a, [r], {})
        kept[length] = sum(storages.values())
    assert kept[2200] < 2 * kept[1100]
    assert 0.5 < (kept[2200] - kept[1100]) / a.base.budget.shape.training(1100, checkpoint=False) < 1.2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
class TestOnCuda:
    @pytest.fixture(autouse=True)
    def on_the_card(self, monkeypatch):
        monkeypatch.setattr(loading, "device", real_device)

    @pytest.mark.parametrize("unpack", [True, False])
    @pytest.mark.parametrize("family", FAMILIES)
    def test_sampling_scoring_and_the_gradient_agree_with_the_plain_model(self, tiny, family, unpack):
        game = make_game(task=replace(COUNTDOWN, instruction=""), model=tiny(family), max_tokens=20, dtype="auto")
        b = game.players[1]
        b.base.budget.unpack = unpack
        rollouts = own(game.play(PROBLEMS[:2], 0), b)
        for i, r in enumerate(rollouts):
            r.advantage, slow = i - 3.5, slow_logprobs(b, r, 1.0)
            assert slow.is_cuda and torch.allclose(torch.tensor(r.completion.logprobs), slow.cpu(), atol=0.15)
            (-r.advantage * slow.sum() / sum(map(len, rollouts))).backward()
        expected = gradient(b)
        game.backward(b, rollouts, {})
        assert close(gradient(b), expected, 0.15)

    @pytest.mark.parametrize("arm", ["agon", "latent"])
    def test_a_round_moves_both_players(self, arm):
        game = make_game(arm, dtype="auto")
        before = [weights(p) for p in game.players]
        game.round(PROBLEMS, 0)
        assert not any(torch.equal(weights(p), old) for p, old in zip(game.players, before, strict=True))


@pytest.mark.parametrize(
    "shape, biased", [((5, 512), False), ((5, 512), True), ((100, 512), False), ((2, 9, 512), True)]
)
def test_the_cpu_kernels_agree_with_the_default(shape, biased):
    torch.manual_seed(0)
    x, weight, bias = (
        torch.randn(shape, requires_grad=True),
        torch.randn(640, 512),
        torch.randn(640) if biased else None,
    )
    ours, theirs = cpu.FrozenLinear.apply(x, weight, bias), torch.nn.functional.linear(x, weight, bias)
    assert weight.numel() >= cpu.LARGE and close(ours, theirs, 1e-5)
    assert close(cpu.product(x.detach(), cpu.packed(cpu.packed(weight)), bias), theirs, 1e-5)
    assert close(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (ours, theirs)), 1e-5)


@pytest.mark.parametrize("family", ["qwen3", "granite"])
def test_packed_weights_sample_and_learn_as_the_plain_player_does(tiny, monkeypatch, family):
    monkeypatch.setattr(cpu, "LARGE", 1)  # as if the model were large
    found = []
    for decoder in ("auto", "stock"):
        game = make_game(model=tiny(family), decoder=decoder, dtype="float32", max_tokens=8, thinking=False)
        rival = game.players[1]
        drafts = game.draft(rival, PROBLEMS[:2] * 2, Sampling((0,), 1.0, 1.0))
        for i, draft in enumerate(drafts):
            draft.advantage = i - 1.5
        game.backward(rival, drafts, {})
        found.append(([draft.completion.tokens for draft in drafts], gradient(rival)))
    (tokens, ours), (plain_tokens, theirs) = found
    assert tokens == plain_tokens and close(ours, theirs, 1e-3)
