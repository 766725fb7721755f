"""The checks of lesson 1."""

import math

from notebooks.exercises import Answer, R, W, Words, call, close, differs, exercise, expect, hint_for


@exercise
def reinforce_loss(answer: Answer) -> None:
    import torch

    slips = {
        "An optimiser goes downhill. Should the loss rise or fall with a rewarded token's logp?": [[1]],
        "This is the gradient of the probability. The estimate uses its logarithm, logp.": [[-math.exp(-2)]],
    }
    for logp, rewards, hint in (
        ([[-2.0]], [1.0], "Weigh logp itself by the reward itself, with no exp, no log and no baseline."),
        ([[-0.5]], [2.5], "A response's log-probability is weighed by its reward."),
        ([[-1.0, -2.0, -0.5]], [2.0], "A response's log-probability is the sum of its tokens'."),
        ([[-1.0], [-2.0]], [3.0, 1.0], "Each response has its own reward, and the estimate is their mean."),
        ([[-1.0, -2.0, -3.0], [-0.5, -1.0, -4.0]], [0.5, 2.0], "Sum over tokens, and take the mean over responses."),
        ([[-1.0], [-2.0], [-3.0]], [3.0, 0.0, -1.0], "A reward can be 0 or negative, and its response still counts."),
    ):
        tokens = torch.tensor(logp, requires_grad=True)
        tried, loss = call(answer, tokens, torch.tensor(rewards))
        if not (torch.is_tensor(loss) and loss.numel() == 1 and loss.requires_grad):
            raise differs(tried, loss, Words("a tensor of one number"), "The loss needs a gradient, through logp.")
        (slope,) = torch.autograd.grad(loss, tokens)
        wanted = [[-reward / len(rewards)] * len(logp[0]) for reward in rewards]
        if not close(slope, wanted):
            raise differs(f"the gradient of {tried}", slope, wanted, hint_for(slope, slips, hint))


@exercise
def leave_one_out(answer: Answer) -> None:
    hint = "A response's baseline is the mean of the other N - 1, and nothing is divided by the spread."
    expect(answer, ([3.0, 1.0],), [2, -2], hint)
    expect(answer, ([2.5, 0.5, 0.0],), [2.25, -0.75, -1.5], hint)
    expect(answer, ([4.0, 1.0, 1.0, 1.0],), [3, -1, -1, -1], "Another response with the same reward still counts.")
    expect(answer, ([0.0, 2.0, -1.0, 0.0],), [-1 / 3, 7 / 3, -5 / 3, -1 / 3], "Keep the order, and round nothing.")
    expect(answer, ([2.0, 2.0, 2.0],), [0, 0, 0], "Where all rewards are equal, each equals its baseline.")


@exercise
def standardise(answer: Answer) -> None:
    import torch

    for rewards, wanted, hint in (
        ([[3.0, 0, 0, 0]], [[1.5, -0.5, -0.5, -0.5]], "Subtract the mean, and divide by the spread, with N - 1 in it."),
        ([[4.0, 0, 2], [1, 2, 3]], [[1, -1, 0], [-1, 0, 1]], "Each row is a group, with its own mean and spread."),
        ([[2.0, 2, 2], [0, 1, 2]], [[0, 0, 0], [-1, 0, 1]], "A flat group gives zeros, and the others are as before."),
        ([[0.7] * 8], [[0] * 8], "The mean of this flat group is rounded. Compare the rewards with each other."),
        ([[0, 1e-6, 2e-6]], [[-1, 0, 1]], "Small rewards give the same advantages: add nothing to the spread."),
    ):
        expect(answer, (torch.tensor(rewards),), wanted, hint)
    hint = "A group is flat only if all its rewards are equal. These groups are not."
    expect(answer, (2 * torch.eye(4),), 2 * torch.eye(4) - 0.5, hint)
    expect(answer, (2 - 2 * torch.eye(4),), 0.5 - 2 * torch.eye(4), hint)
    expect(answer, (torch.tensor([[0.0, -1, 1], [-3, -2, -1]]),), [[0, -1, 1], [-1, 0, 1]], hint)
    expect(
        answer, (torch.eye(1, 36),), 6 * torch.eye(1, 36) - 1 / 6, "A rare success has a large advantage: clip none."
    )


@exercise
def clipped_gain(answer: Answer) -> None:
    import torch

    for ratios, advantage, clip, wanted, hint in (
        ([0.9, 1.1], 2.0, 0.2, [1.8, 2.2], "Inside the clip, the gain is the ratio times the advantage."),
        ([1.3, 2.0], 2.0, 0.2, [2.4, 2.4], "Above the clip, a good token gains no more."),
        ([0.5, 0.7], -1.0, 0.2, [-0.8, -0.8], "Multiply by the advantage first, and then take the smaller product."),
        ([0.5, 0.7], 2.0, 0.2, [1, 1.4], "A move in the wrong direction is not clipped: take the smaller product."),
        ([1.3, 2.0], -1.0, 0.2, [-1.3, -2], "A move in the wrong direction is not clipped: take the smaller product."),
        ([1.3, 2.0], 1.0, 0.4, [1.3, 1.4], "The upper end of the clip depends on the argument `clip`."),
        ([0.5, 0.95], -2.0, 0.1, [-1.8, -1.9], "The lower end of the clip depends on the argument `clip`."),
    ):
        old_logp = torch.tensor([-2.0, -3.0])
        arguments = old_logp + torch.tensor(ratios).log(), old_logp, torch.full((2,), advantage), clip
        expect(answer, arguments, wanted, f"{hint} The ratios here are {ratios}.")
    arguments = torch.tensor([-1.0, -1.0]), torch.tensor([-2.0, -2.0]), torch.tensor([1.0, -1.0]), 0.3
    expect(answer, arguments, [1.3, -math.e], "Each token has an advantage of its own.")
    arguments = torch.full((2, 2), -1.0), torch.full((2, 2), -3.0), torch.tensor([[1.0, -1.0], [0.0, 3.0]]), 0.3
    expect(answer, arguments, [[1.3, -math.exp(2)], [0, 3.9]], "Keep the shape, and clip nothing but the ratio.")


@exercise
def kl_estimate(answer: Answer) -> None:
    import torch

    same = torch.tensor([-1.0, -2.0])
    expect(answer, (same, same.clone()), [0, 0], "Each token gets an estimate, which is 0 where the policies agree.")
    hint = "The gap d is the reference's log-probability minus the policy's, and the estimate holds it twice."
    expect(answer, (torch.tensor([-2.0, -1.0]), torch.tensor([-1.0, -3.0])), [math.e - 2, math.exp(-2) + 1], hint)
    expect(answer, (torch.tensor([[-0.5], [-3.0]]), torch.tensor([[-1.0], [-1.0]])), [[0.10653], [4.38906]], hint)
    hint = "Each token's estimate is its own, however large its gap."
    expect(answer, (torch.tensor([[-7.0, -1.0]]), torch.tensor([[-1.0, -7.0]])), [[396.429, 5.00248]], hint)


@exercise
def response_mask(answer: Answer) -> None:
    expect(answer, ([7, 8, 0], 0), [R, R, R], "Stopping was a choice too. Which token was that choice?")
    expect(answer, ([7, 8, 0, 0], 0), [R, R, R, W], "Only the first stop token was sampled; the others are padding.")
    expect(answer, ([7, 8, 9], 0), [R, R, R], "A response that hit the cap has no stop token, and all of it counts.")
    expect(answer, ([0, 5, 5, 5], 5), [R, R, W, W], "The stop token's id is an argument, and need not be 0.")
    expect(answer, ([5, 5, 5], 5), [R, W, W], "A response can stop at once.")
    expect(
        answer, ([7, 0, 9, 9, 0], 0), [R, R, W, W, W], "Nothing after the first stop token was chosen, whatever it is."
    )
    expect(answer, ([7, 7, 8, 7, 0], 0), [R, R, R, R, R], "A response may repeat a token.")


@exercise
def step_loss(answer: Answer) -> None:
    hint = "With one micro-batch, this is the mean of its tokens' losses."
    expect(answer, ([[1.0, 1.0, 1.0, 5.0]],), 2, hint)
    expect(answer, ([[0.5, 2.0, -1.0]],), 0.5, hint)
    hint = "How the tokens are cut should make no difference. What should every batch be divided by?"
    expect(answer, ([[1.0, 1.0, 1.0], [5.0]],), 2, hint)
    expect(answer, ([[3.0], [-1.0, 4.0], [2.0, 7.0]],), 3, hint)
    expect(
        answer,
        ([[0.0, 0.0], [3.0, 3.0], [3.0, 3.0]],),
        2,
        "Every token counts, also with a loss of 0 or a repeated one.",
    )
