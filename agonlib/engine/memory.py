"""How much fits at once: batch sizes from free memory, and what to do when they were too bold."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import psutil
import torch

from agonlib import families
from agonlib.errors import UserError, out_of_memory

T = TypeVar("T")
GB = 2**30
HEAD_CHUNK = 2**23  # logits that are alive at once
CPU_ROOM = GB  # larger batches are no faster on a CPU, and a fixed size keeps its sums in a fixed order
CPU_SAMPLING_ROOM = 2 * GB  # a token at a time, a CPU needs some 50 rows to near its speed
CPU_TRAIN_TOKENS = 2048
MOST_ROWS = 512
PATIENCE = 20  # batches of work that must succeed in a row before halved batches grow again
CARD = 7 * GB  # what an 8 GB card leaves after its driver and a desktop


@dataclass(frozen=True)
class Shape:
    """What a model costs, from its config alone. Bytes, except where named otherwise."""

    stored: int  # the base as it is loaded
    unpacked: int  # its linear layers in the arithmetic's dtype
    lora_per_rank: int  # parameters
    cache_per_token: int
    layer_per_token: int  # what one layer keeps for the backward pass
    checkpoint_per_token: int
    layers: int
    vocabulary: int  # tokens

    @classmethod
    def of(cls, config: Any, dtype: torch.dtype, rounded: families.Rounded = "all") -> "Shape":
        model = families.skeleton(config)
        linears = {path: layer.weight for path, layer in families.linears(model).items()}
        weights = sum(weight.numel() for weight in linears.values())
        in_nf4 = sum(weight.numel() for path, weight in linears.items() if families.is_rounded(path, rounded))
        size, layers, width = dtype.itemsize, config.num_hidden_layers, config.hidden_size
        sides = sum(sum(weight.shape) for weight in linears.values())

        def outputs(*names: str) -> int:
            """Of two projections. Where they are joined or named otherwise, each is taken to be as wide as can be."""
            return sum(len(weight) for path, weight in linears.items() if path.endswith(names)) or 2 * width * layers

        return cls(
            stored=in_nf4 * 9 // 16 + (sum(p.numel() for p in model.parameters()) - in_nf4) * size,
            unpacked=weights * size,
            lora_per_rank=sides,
            cache_per_token=size * outputs("k_proj", "v_proj"),
            # About one value for each input and output of a linear layer, and float32 copies inside the norms.
            layer_per_token=(size * sides + 4 * outputs("q_proj", "k_proj")) // layers + 8 * width,
            checkpoint_per_token=size * width * layers,
            layers=layers,
            vocabulary=config.vocab_size,
        )

    def sampling(self, length: int) -> int:
        """One row: its cache, a passing layer's activations, and a few float32 copies of its logits."""
        return length * (self.cache_per_token + self.layer_per_token // 2) + 20 * self.vocabulary

    def training(self, length: int, checkpoint: bool) -> int:
        if checkpoint:
            return length * (self.checkpoint_per_token + 2 * self.layer_per_token)
        return length * (self.layers + 1) * self.layer_per_token


def free_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return psutil.virtual_memory().available
    free, total = torch.cuda.mem_get_info(device)
    allowed = int(total * torch.cuda.get_per_process_memory_fraction(device))
    return min(free + torch.cuda.memory_reserved(device), allowed) - torch.cuda.memory_allocated(device)


@dataclass
class Budget:
    shape: Shape
    room: int  # bytes for one batch of training
    unpack: bool  # whether a dense copy of the weights fits beside it
    cpu: bool

    def __post_init__(self) -> None:
        self.sampling_room = self.room  # apart, so that running out of memory in one does not slow the other
        self.halved: list[bool] = []  # for each halving, whether it was sampling's
        self.successes = self.shortages = 0

    @classmethod
    def measure(cls, shape: Shape, device: torch.device, free: int | None = None) -> "Budget":
        free = free_bytes(device) if free is None else free
        unpack = shape.unpacked <= free // 3
        # The rest is for adapters, their optimisers, the head and fragmentation.
        room = int(0.6 * (free - shape.unpacked * unpack))
        if device.type != "cpu":
            return cls(shape, room, unpack, cpu=False)
        power_of_two = 2 ** (max(room, 2).bit_length() - 1)
        budget = cls(shape, min(CPU_ROOM, power_of_two), unpack, cpu=True)
        budget.sampling_room = min(CPU_SAMPLING_ROOM, power_of_two)
        return budget

    def sampling_rows(self, length: int) -> int:
        return max(1, min(MOST_ROWS, self.sampling_room // self.shape.sampling(length)))

    def must_checkpoint(self, length: int) -> bool:
        return self.shape.training(length, checkpoint=False) > self.room

    def training_tokens(self, checkpoint: bool) -> int:
        tokens = self.room // self.shape.training(1, checkpoint)
        return min(tokens, CPU_TRAIN_TOKENS) if self.cpu else tokens

    def peak(self, rows: int, length: int, ranks: int) -> int:
        """The bytes of all tensors at the worst moment of a step. `ranks` is summed over the adapters."""
        shape, checkpoint = self.shape, self.must_checkpoint(length)
        sampling = min(rows, self.sampling_rows(length)) * shape.sampling(length)
        tokens = length * min(rows, max(1, self.training_tokens(checkpoint) // length))
        training = shape.training(tokens, checkpoint) + 16 * min(HEAD_CHUNK, tokens * shape.vocabulary)
        adapters = 16 * ranks * shape.lora_per_rank  # float32 weights, gradients and Adam's two moments
        return shape.stored + shape.unpacked * self.unpack + adapters + max(sampling, training)

    def retry(self, work: Callable[[], T], sampling: bool = False) -> T:
        """After an out-of-memory error, make room and start `work` again."""
        (result,) = self.retrying(lambda: [work()], sampling)
        return result

    def retrying(self, work: Callable[[], Iterable[T]], sampling: bool = False) -> Iterator[T]:
        """The same for work that yields as it goes."""
        while True:
            try:
                yield from work()
                break
            except (RuntimeError, MemoryError) as error:
                if not out_of_memory(error):
                    raise
            # Out here the traceback is gone, and with it the tensors of the failed try.
            gc.collect()
            torch.cuda.empty_cache()
            print(f"note: The memory ran out, so {self._shrink(sampling)}.", file=sys.stderr)
            self.successes, self.shortages = 0, self.shortages + 1
        self.successes += 1
        if self.halved and self.successes % PATIENCE == 0:  # another program may have held the memory for a while
            if self.halved.pop():
                self.sampling_room *= 2
            else:
                self.room *= 2

    def _shrink(self, sampling: bool) -> str:
        """Halve the batches. Last goes the dense copy. Returns what was done."""
        if (self.sampling_room if sampling else self.room) >= self.shape.sampling(64):
            if sampling:
                self.sampling_room //= 2
            else:
                self.room //= 2
            self.halved.append(sampling)
            return f"{'sampling' if sampling else 'learning'} takes half the batch for a while"
        if self.unpack:
            self.unpack = False
            return "the weights are unpacked for each product, which is slower"
        raise UserError("Out of memory with one response at a time: lower --max-tokens or use a smaller model.")
