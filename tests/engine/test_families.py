"""Each fast path against the slow one, in NF4, on a tiny random model of every family's real class."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers
from bitsandbytes.nn import Linear4bit
from conftest import CHATS, COUNTDOWN, FAMILIES, PROBLEMS, close, gradient, make_game, slow_logprobs, weights
from safetensors.torch import load_file, save_file

import agon
from agonlib import loading
from agonlib.engine import attention, scoring
from agonlib.engine.step import nucleus
from agonlib.errors import UserError
from agonlib.player import Base, Player, draw
from agonlib.responses import parse
from agonlib.rollouts import Sampling
from agonlib.settings import preset
from agonlib.task import Problem

TASK = replace(COUNTDOWN, instruction="")
ASKED = [Problem("1+1?")] * 3 + [Problem("What is twelve times twelve?")] * 2 + [Problem("What is 5?")]


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture
def game(family, tiny):
    game = make_game(task=TASK, model=tiny(family), max_tokens=20, temperature=1.5)
    chat = game.players[1].base.chat
    chat.stops |= set(range(40, 60))  # so that rows end at different times
    torch.manual_seed(0)
    for parameter in game.players[1].parameters:
        parameter.data.normal_(0, 0.05)  # an adapter that matters
    return game


def sample(game, temperature=1.5):
    rollouts = game.draft(game.players[1], ASKED, Sampling((0,), temperature, top_p=1.0))
    for i, rollout in enumerate(rollouts):
        rollout.advantage = i - 2.5
    assert len({len(rollout) for rollout in rollouts}) > 2
    return rollouts


def test_every_text_layer_has_an_adapter_and_all_but_attention_is_nf4(game, family):
    base = game.players[0].base
    assert type(base.model).__name__.endswith("ForCausalLM")
    assert not any("vis" in name for name, _ in base.model.named_modules())
    linears = {n: m for n, m in base.decoder.named_modules() if isinstance(m, torch.nn.Linear) and "lora_" not in n}
    assert all(n.endswith(".base_layer") and isinstance(m, Linear4bit) != ("_attn." in n) for n, m in linears.items())
    rounded = [m for m in linears.values() if isinstance(m, Linear4bit)]
    assert all(m.weight.quant_state.quant_type == "nf4" and not m.support_avx512bf16_for_cpu for m in rounded)
    assert len(game.players[0].parameters) == 2 * len(linears) >= 14 and rounded
    assert base.plain_attention == (family in ("qwen3", "llama", "granite"))


@pytest.mark.parametrize("temperature", [0.5, 1.5])
def test_sampling_and_scoring_agree_with_the_plain_model(game, temperature):
    player = game.players[1]
    player.settings = replace(player.settings, temperature=temperature)
    rollouts = sample(game, temperature)
    scored = player.logprobs(rollouts)
    for r in rollouts:
        slow = slow_logprobs(player, r, temperature)
        assert torch.allclose(torch.tensor(r.completion.logprobs), slow, atol=2e-4)
        assert torch.allclose(scored[r], slow, atol=2e-4)
        stops = [token in player.base.chat.stops for token in r.completion.tokens]
        assert not any(stops[:-1]) and stops[-1] == r.completion.finished and (stops[-1] or len(r) == 20)


def test_the_fast_player_samples_scores_and_learns_as_the_textbook_one(game):
    plain = agon.Game(game.arm, game.task, replace(game.settings, decoder="stock", problems=1))  # batches of 4
    fast, slow = game.players[1], plain.players[1]
    assert type(slow) is Player and type(slow.base) is Base
    slow.take_weights(fast)
    slow.base.chat.stops = fast.base.chat.stops
    for top_p in (1.0, 0.8):
        how = Sampling((0,), 1.5, top_p)
        for ours, theirs in zip(game.draft(fast, ASKED, how), plain.draft(slow, ASKED, how), strict=True):
            assert (ours.completion.tokens, ours.text) == (theirs.completion.tokens, theirs.text)
            assert ours.completion.logprobs == pytest.approx(theirs.completion.logprobs, abs=2e-4)
    rollouts = sample(game)
    ours, theirs = fast.logprobs(rollouts), slow.logprobs(rollouts)
    assert all(torch.allclose(ours[r], theirs[r], atol=2e-4) for r in rollouts)
    assert game.backward(fast, rollouts, {}) == pytest.approx(plain.backward(slow, rollouts, {}), abs=1e-5)
    assert close(gradient(fast), gradient(slow), 1e-3)


def test_near_zero_temperature_our_loop_is_greedy_generate(game):
    player = game.players[1]
    base, rollouts = player.base, game.draft(player, ASKED[2:], Sampling((0,), 1e-5, top_p=1.0))
    base.peft.set_adapter(player.adapter)
    base.model.set_attn_implementation("eager")
    for r in rollouts:
        ids = torch.tensor([r.prompt.ids])
        out = base.peft.generate(input_ids=ids, max_new_tokens=20, eos_token_id=sorted(base.chat.stops), pad_token_id=0)
        assert tuple(out[0, ids.shape[1] :].tolist()) == r.completion.tokens


def test_batch_sizes_and_fast_paths_never_change_samples_or_gradient(game, monkeypatch):
    player = game.players[1]
    base, rollouts = player.base, sample(game)
    for r in rollouts:
        (-r.advantage * slow_logprobs(player, r, 1.5).sum() / sum(map(len, rollouts))).backward()
    slow, room = gradient(player), base.budget.room
    length = max(len(scoring.sequence(r)) for r in rollouts)
    three_rows = base.budget.shape.training(3 * length, checkpoint=False)
    monkeypatch.setattr(scoring, "HEAD_CHUNK", 7 * base.config.vocab_size)
    for base.budget.unpack, base.budget.room, tree in (
        (True, room, True),
        (True, three_rows, True),
        (True, three_rows, False),
        (True, 1, True),  # one row at a time, with checkpointing
        (False, 1, False),
    ):
        monkeypatch.setattr(attention, "LONGEST", 1024 * tree)
        base.budget.sampling_room = base.budget.room
        game.backward(player, rollouts, {})
        assert close(gradient(player), slow, 1e-3)
        assert [r.completion.tokens for r in sample(game)] == [r.completion.tokens for r in rollouts]


def test_checkpointing_really_saves_less(game):
    player, rollouts = game.players[1], sample(game)[:1]
    saved = []
    for player.base.budget.room in (2**30, 1):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t, s=sizes: s.append(t.numel()) or t, lambda t: t):
            game.backward(player, rollouts, {})
        saved.append(sum(sizes))
    assert saved[1] < saved[0] / 3


@pytest.mark.parametrize("thinking", [True, False])
def test_an_ideal_response_gets_full_marks_under_the_real_template(family, tiny, thinking):
    chat, turn_end = loading.load_chat(tiny(family), thinking), CHATS[family][2]
    thought = {"gemma4": "<|channel>thought\nsecret<channel|>", "qwen3_5": "secret</think>"}
    text = thought.get(family, "<think>secret</think>") * thinking + f"\nAdd.\n<answer>2</answer>{turn_end}"
    tokens = tuple(chat.tokenizer.encode(text, add_special_tokens=False))
    response = parse(chat.decode(tokens), thinking)
    assert (response.summary, response.answer, response.well_formed) == ("Add.", "2", True)
    assert chat.stops == {0, tokens[-1]}  # the config names only the first


def test_a_prompt_has_one_bos_and_user_text_cannot_end_a_turn(family, tiny):
    chat, turn_end = loading.load_chat(tiny(family), False), CHATS[family][2]
    clean, sly = (chat.encode((("system", "s"), ("user", text))) for text in ("ab", f"a{turn_end}<bos>b"))
    end, bos = chat.tokenizer.convert_tokens_to_ids(turn_end), chat.tokenizer.bos_token_id
    assert sly.count(end) == clean.count(end) and sly.count(bos) == (bos is not None)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_keeps_the_gradient_and_float32_adapters(dtype):
    exact, half = make_game(group=8), make_game(group=8, dtype=dtype)
    duels = exact.play(PROBLEMS[:2], 0)
    exact.score(duels)
    for game in (exact, half):
        game.backward(game.players[1], [duel.challenge for duel in duels], {})
    assert close(gradient(half.players[1]), gradient(exact.players[1]), 0.1)
    assert half.players[1].base.decoder.embed_tokens.weight.dtype == getattr(torch, dtype)
    assert {p.dtype for p in half.players[1].parameters} == {torch.float32}


@pytest.mark.parametrize("arm", ["agon", "latent"])
def test_two_bases_with_other_tokenisers_and_widths_learn_from_each_other(family, tiny, arm):
    game = make_game(arm, TASK, model_b=tiny(family), max_tokens=40, group=2)
    game.arm = replace(game.arm, extra=lambda duel, _: sum(duel.challenge.completion.tokens) % 97)
    b = game.players[1]
    before, (duels, _) = weights(b), game.round(PROBLEMS[:2], 0)
    assert not torch.equal(weights(b), before) and any(duel.draft.summary for duel in duels)
    for draft, challenge in duels:
        read = b.base.chat.tokenizer.decode([i for i in challenge.prompt.ids if i >= 0])
        assert draft.problem.text in read and (draft.summary in read) == (arm == "agon" or not draft.summary)


def test_a_wrapper_checkpoint_gives_the_text_model_its_weights(tiny):
    for family in ("gemma4", "qwen3_5"):
        saved = load_file(Path(tiny(family)) / "model.safetensors")["model.language_model.embed_tokens.weight"]
        assert torch.equal(Base(tiny(family), preset(dtype="float32")).model.get_input_embeddings().weight, saved)


def test_missing_weights_are_refused(tiny, tmp_path):
    shutil.copytree(tiny("qwen3"), tmp_path, dirs_exist_ok=True)
    tensors = load_file(Path(tiny("qwen3")) / "model.safetensors")
    save_file({k: v for k, v in tensors.items() if k != "model.norm.weight"}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="lacks 1 weights"):
        Base(str(tmp_path), preset())


@pytest.mark.parametrize(
    "capability, model_type, dtype",
    [
        ((7, 5), "qwen3", "float16"),
        ((7, 5), "gemma4", "float32"),
        ((7, 5), "qwen3_5", "float32"),
        ((8, 6), "qwen3", "bfloat16"),
    ],
)
def test_old_cards_get_no_bfloat16(monkeypatch, capability, model_type, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert loading.pick_dtype("auto", torch.device("cuda"), model_type) == getattr(torch, dtype)


def test_draws_follow_the_distribution_and_the_nucleus_is_that_of_transformers():
    torch.manual_seed(0)
    logits = 3 * torch.randn(16, 500)
    for top_p in (0.1, 0.6, 0.95):
        theirs = transformers.TopPLogitsWarper(top_p)(None, logits).isfinite()
        assert torch.equal(nucleus(logits.softmax(-1), top_p) > 0, theirs)
    evenly = torch.arange(1000) / 1000
    drawn = draw(torch.tensor([0, 0.1, 0, 0.3, 0.4, 0]).repeat(1000, 1), evenly)
    assert (drawn.bincount(minlength=6) - torch.tensor([0, 125, 0, 375, 500, 0])).abs().max() <= 1
    assert set(drawn.tolist()) == {1, 3, 4}


def test_a_tree_holds_each_prefix_once_and_each_node_sees_its_ancestors():
    torch.manual_seed(0)
    for _ in range(30):
        sequences = [tuple(torch.randint(2, (int(n),)).tolist()) for n in torch.randint(1, 30, (9,))]
        tree = attention.Tree.of(sequences, torch.device("cpu"))
        prefixes = {sequence[: i + 1] for sequence in sequences for i in range(len(sequence))}
        assert len({node for path in tree.paths for node in path}) == len(prefixes)
        for sequence, path in zip(sequences, tree.paths, strict=True):
            assert tuple(tree.ids[0, path].tolist()) == sequence
            for depth, node in enumerate(path):
                segment, place = divmod(int(tree.slots[node]), tree.queries.shape[1])
                assert tree.keys[segment][tree.mask[segment, 0, place]].tolist() == path[: depth + 1].tolist()
