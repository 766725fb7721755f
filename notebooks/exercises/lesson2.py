"""The checks of lesson 2."""

from typing import Any

from notebooks.exercises import Answer, Words, differs, exercise, expect, shown


@exercise
def nf4_round(answer: Answer) -> None:
    import torch
    from bitsandbytes.functional import dequantize_4bit, quantize_4bit

    generator = torch.Generator().manual_seed(0)
    block = torch.randn(1, 64, generator=generator)
    block[0, 0] = 4
    several = torch.randn(4, 128, generator=generator) * torch.tensor([0.01, 0.1, 1, 10])[:, None]
    for what, weights, hint in (
        ("one block", block, "Divide by the scale, take the nearest level, and multiply the scale back in."),
        ("a block whose largest weight is negative", -block, "The scale is a magnitude."),
        ("4 rows of 128 weights", several, "Each block of 64 consecutive weights has a scale of its own."),
        ("32 rows of 10 weights", torch.randn(32, 10, generator=generator), "A block runs on into the next rows."),
    ):
        packed, state = quantize_4bit(weights, blocksize=64, quant_type="nf4")
        got, wanted = answer(weights.clone(), state.code), dequantize_4bit(packed, state)
        if not (torch.is_tensor(got) and got.shape == weights.shape):
            shape = Words(f"the shape {tuple(got.shape)}") if torch.is_tensor(got) else got
            raise differs(what, shape, Words(f"the shape {tuple(weights.shape)}"), "Keep the shape of the weights.")
        off = ~torch.isclose(got.float(), wanted, rtol=1e-4, atol=0)
        if off.float().mean() > 0.02:  # a weight halfway between two levels may go either way
            tried = f"{what}, with the weights {shown(weights[off][:4])} among them"
            raise differs(tried, got[off][:4], wanted[off][:4], hint)


@exercise
def lora_forward(answer: Answer) -> None:
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    h, weight = torch.tensor([[1.0, 2.0, 0.0], [0.0, 1.0, -1.0]]), torch.tensor([[1.0, 0.0, 2.0], [3.0, 1.0, 0.0]])
    up, down = torch.tensor([[1.0], [-2.0]]), torch.tensor([[1.0, 1.0, 0.0]])
    hint = "With `up` at zero only the frozen weight acts. Each row of h is one input, and gives one row of outputs."
    expect(answer, (h, weight, 0 * up, down, 1), [[1, 5], [-2, 1]], hint)
    expect(
        answer, (h, weight, up, down, 1), [[4, -1], [-1, -1]], "The adapter's part goes down, then up, and is added."
    )
    hint = "The adapter's part alone is scaled by alpha / r, and the rank r can be read from a shape."
    expect(answer, (h, weight, up, down, 3), [[10, -13], [1, -5]], hint)
    expect(answer, (h, weight, up.repeat(1, 4), down.repeat(4, 1), 2), [[7, -7], [0, -3]], hint)

    h, weight, up, down = (torch.randn(shape) for shape in ((3, 64), (48, 64), (48, 4), (4, 64)))
    with FlopCounterMode(display=False) as work:
        answer(h, weight, up, down, 12)
    most = 3 * len(h) * weight.numel()
    if work.get_total_flops() > most:
        hint = "The values are right, but up @ down is as large as the weight. Take h through down first."
        spent = Words(f"{work.get_total_flops()} operations")
        raise differs("3 inputs, a weight of 48 by 64, and rank 4", spent, Words(f"at most {most}"), hint)


@exercise
def lora_parameters(answer: Answer) -> None:
    hint = "Each layer gets two matrices: rank x inputs, and outputs x rank."
    expect(answer, ([(128, 512)], 16), 10240, hint)
    expect(answer, ([(7, 3)], 2), 20, hint)
    expect(answer, ([(10, 30), (30, 10), (5, 5)], 2), 180, "Add up the layers.")
    expect(answer, ([(4, 4), (4, 4), (4, 12)], 8), 256, "Layers of the same shape each have their own matrices.")


@exercise
def backward_for_a(answer: Answer) -> None:
    import torch

    import agon
    from agonlib import settings
    from agonlib.problems import tasks

    game = agon.Game(agon.ARMS["agon"], tasks.load_task("countdown"), settings.preset(dtype="float32"))
    (a, b), model = game.players, game.players[0].base.peft
    ids = torch.tensor([game.prompt(a, game.task.splits.train[0]).ids], device=a.base.device)
    with torch.no_grad():  # a rival that differs clearly, so that there is something to be pulled towards
        for parameter in b.parameters:
            noise = torch.randn(parameter.shape, generator=torch.Generator().manual_seed(0))
            parameter.add_(0.02 * noise.to(ids.device))

    @torch.no_grad()
    def predictions(player: Any) -> torch.Tensor:
        model.set_adapter(player.adapter)
        return model(ids).logits.log_softmax(-1)

    def gap() -> float:
        ours, rivals = predictions(a), predictions(b)
        return (rivals.exp() * (rivals - ours)).sum().item()

    answer(model, ids)
    tried = f"backward_for_a(model, {shown(ids)})"
    reached = [player.name.upper() for player in (a, b) if any(p.grad is not None for p in player.parameters)]
    if reached != ["A"]:
        hint = "Nothing complained, though. What does set_adapter do to the adapter that it leaves?"
        if "B" in reached:
            hint = "B's pass belongs under torch.no_grad(), and A must be active for its own."
        got = Words(f"a gradient in {' and '.join(reached) or 'neither adapter'}")
        raise differs(tried, got, Words("a gradient in A alone"), hint)

    before, moving = gap(), [(p, p.grad) for p in a.parameters if p.grad is not None]
    norm = sum(grad.square().sum().item() for _, grad in moving) ** 0.5
    for parameter, grad in moving:
        parameter.data -= 0.003 * grad / max(norm, 1e-3)  # a smaller gradient is rounding error
    hint = "A got a gradient, but a step along it does not bring A nearer to B. Are B's probabilities the target?"
    if norm < 1e-3 or gap() >= before:
        raise differs(tried, Words(f"a KL from B of {gap():.4g} after the step"), Words(f"below {before:.4g}"), hint)

    model.zero_grad()
    for ours, rivals in zip(a.parameters, b.parameters, strict=True):
        rivals.data.copy_(ours)
    answer(model, ids)
    left = sum(p.grad.square().sum().item() for p in a.parameters if p.grad is not None) ** 0.5
    if left > 0.01 * norm:
        hint = "A is pulled even where it already agrees with B. Keep the loss: B's probabilities times A's logarithms."
        raise differs(f"{tried}, with B a copy of A", Words(f"a gradient of length {left:.4g}"), 0, hint)


@exercise
def summary_of(answer: Answer) -> None:
    hint = "The summary is what stands between the thinking and the answer."
    expect(answer, ("<think> try 9 </think> 2 + 3 = 5 <answer> 5 </answer>",), "2 + 3 = 5", hint)
    expect(answer, ("<think> a, b </think> 4 * 6 <answer> 2",), "4 * 6", "This draft hit the token cap in its answer.")
    expect(answer, ("<think> try 9 </think> 2 + 3",), "2 + 3", "A summary that was cut short is still public.")
    expect(answer, ("<think> try 9 and",), "", "This draft hit the token cap while thinking. What may the rival read?")
    hint = "This draft lost its <answer> tag. Can you tell where the summary ends?"
    expect(answer, ("<think> try 9 </think> 2 + 3 = 5 5 </answer>",), "", hint)
    hint = "This draft has no </think>. Can you tell where the thinking ends?"
    for draft in "<think> try 9 2 + 3 <answer> 5 </answer>", "try 9 2 + 3 <answer> 5 </answer>", "try 9 and":
        expect(answer, (draft,), "", hint)
    hint = "The summary is all that stands between </think> and the first <answer> after it, and no more."
    for draft, summary in (
        ("<think> try\n9 </think>then 2 + 3\nis five<answer>5</answer>", "then 2 + 3\nis five"),
        ("<think> try 9 </think> 2 + 3 <answer> 5 </answer> so 5 <answer> 5 </answer>", "2 + 3"),
        ("<think> <answer> 9 </answer> no </think> 2 + 3 <answer> 5 </answer>", "2 + 3"),
        ("try 9 </think> 2 + 3 <answer> 5 </answer>", "2 + 3"),
        ("<think> try 9 </think> <answer> 5 </answer>", ""),
    ):
        expect(answer, (draft,), summary, hint)
