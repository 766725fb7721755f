"""Vision-language models of the SmolVLM family, whose text layers play as any other model's do.

The vision tower is frozen, so a picture is a fixed run of embeddings. In a prompt it stands as ids beyond the
vocabulary, made from its digest. Sampling and scoring then need no pixels, and a group reads its picture once.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from agonlib.chat import Chat
from agonlib.pictures import Picture
from agonlib.rollouts import Prompt
from agonlib.settings import Settings
from agonlib.task import Problem, Task

_PLACES = 2**20  # an id is the picture's number times this, plus a place within the picture
_REMEMBERED = 512  # pictures whose embeddings are kept


class SeeingChat(Chat):
    def __init__(self, tokenizer: Any, thinking: bool, declared_stops: list[int], config: Any) -> None:
        super().__init__(tokenizer, thinking, declared_stops)
        vision = config.vision_config
        self.width = (vision.image_size // vision.patch_size // config.scale_factor) ** 2  # tokens of one picture
        self.pictures: dict[int, Picture] = {}

    def prompt(self, task: Task, problem: Problem, summary: str | None, settings: Settings) -> Prompt:
        plain = super().prompt(task, problem, summary, settings)
        if not problem.image:
            return plain
        *before, last = self.messages(self.turns(task, problem, summary, settings))
        shown = last | {"content": [{"type": "image"}, {"type": "text", "text": last["content"]}]}
        ids = self.tokenizer.encode(self.render([*before, shown]), add_special_tokens=False)
        slot, edge, whole = self.tokenizer.convert_tokens_to_ids(
            ["<image>", "<fake_token_around_image>", "<global-img>"]
        )
        number, at = 1 + int(problem.image.digest[:10], 16), ids.index(slot)
        self.pictures[number] = problem.image
        ids[at : at + 1] = edge, whole, *range(number * _PLACES, number * _PLACES + self.width), edge
        return replace(plain, ids=tuple(ids))


def open_eyes(model: Any, processor: Any, chat: Any) -> None:
    """Make the model's embedding layer answer a picture's ids with what the vision tower sees."""
    layer, side = model.get_input_embeddings(), model.config.vision_config.image_size
    words: Callable[[Tensor], Tensor] = layer.forward

    @lru_cache(_REMEMBERED)
    @torch.inference_mode(False)  # sampling may look first, and training reuses what it saw
    @torch.no_grad()
    def see(number: int) -> Tensor:
        # One tile. Left alone, the processor enlarges a picture and cuts it into 17.
        tile = {"size": {"longest_edge": side}, "do_image_splitting": False, "return_tensors": "pt"}
        pixels = processor([[chat.pictures[number].open()]], **tile).to(model.device)
        return model.get_image_features(pixels.pixel_values, pixels.pixel_attention_mask).pooler_output[0]

    def embed(ids: Tensor) -> Tensor:
        # The fast decoder's step has one token a row, never a picture's, and must not wait for the device.
        if ids.ndim == 1 or not (seen := ids >= _PLACES).any():
            return words(ids)
        rows = torch.stack([see(i // _PLACES)[i % _PLACES] for i in ids[seen].tolist()])
        return words(ids.masked_fill(seen, 0)).masked_scatter(seen[..., None], rows)

    layer.forward = embed
