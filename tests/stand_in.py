"""A CUDA card for machines that have none. It computes on the CPU, and objects to what a card would object to.

A tensor is on the card when its storage is marked. It cannot show speed, a kernel's own faults, or real memory.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import checkpoint
from torch.utils._python_dispatch import TorchDispatchMode

from agonlib import loading
from agonlib.engine import graphs

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
WAITS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose", "nonzero"}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as"}


def tensors(nest):
    if isinstance(nest, Tensor):
        return [nest]
    items = nest.values() if isinstance(nest, dict) else nest if isinstance(nest, list | tuple) else ()
    return [tensor for item in items for tensor in tensors(item)]


def on_card(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_card", False)


def mark(nest):
    with torch._C.DisableTorchFunction():
        for tensor in tensors(nest):
            tensor.untyped_storage().on_card = True
    return nest


class Card(TorchFunctionMode):
    def __init__(self, flash):
        super().__init__()
        self.flash, self.waits, self.replays, self.share = flash, 0, 0, 1.0
        self.capturing = self.in_backward = False

    def wait(self, name):
        if self.capturing:
            raise RuntimeError(f"operation not permitted when stream is capturing: {name}")
        self.waits += 1

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs, given = getattr(func, "__name__", ""), dict(kwargs or {}), tensors([args, kwargs])
        here = any(map(on_card, given))
        if name == "__get__" and here and func.__self__.__name__ in ("device", "is_cuda", "is_cpu"):
            return {"device": CUDA, "is_cuda": True, "is_cpu": False}[func.__self__.__name__]
        if name in ("to", "cpu"):
            return self.move(*args, **kwargs) if name == "to" else self.move(args[0], CPU)
        if name == "backward" and not self.in_backward:  # a checkpointed pass is done again there, on the card
            with self, patch.object(self, "in_backward", True):
                slope = torch.ones_like(args[0]) if kwargs.get("gradient") is None else kwargs["gradient"]
                return torch.autograd.graph._engine_run_backward(args, (slope,), False, False, (), True, True)
        if kwargs.get("device") is not None:
            here = torch.device(kwargs["device"]).type == "cuda"
            if here:
                kwargs["device"] = CPU
            if here and name in ("tensor", "as_tensor"):
                self.wait(name)
        elif here:
            self.check(name, args, kwargs, given)
        result = func(*args, **kwargs)
        return mark(result) if here and name != "copy_" else result

    def move(self, tensor, *where, copy=False, **options):
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*where, **options)
        target = on_card([tensor, *tensors(where)][-1]) if tensors(where) or not device else device.type == "cuda"
        crosses = target != on_card(tensor)
        if crosses and (self.capturing or not non_blocking):
            self.wait("to")
        moved = tensor.to(dtype or tensor.dtype, copy=crosses or copy)
        return mark(moved) if target else moved

    def check(self, name, args, kwargs, given):
        indexed = name in ("__getitem__", "__setitem__")
        if name in WAITS or (indexed and any(index.dtype == torch.bool for index in tensors(args[1]))):
            self.wait(name)
        assert name not in ("numpy", "__array__"), "numpy cannot read a card's memory"
        # A card's tensor takes a single number from the CPU, and indices. Gradients are born unmarked.
        strays = [t for t in ([args[0], *tensors(args[2:])] if indexed else given) if t.ndim and not on_card(t)]
        assert not strays or name in MAY_MIX or self.in_backward, f"{name} mixes the card's tensors with the CPU's"
        if name == "scaled_dot_product_attention" and kwargs.get("enable_gqa"):
            masked = len(given) > 3
            assert self.flash and not masked and args[0].dtype != torch.float32, "attention falls to the math kernel"


class Graph(TorchDispatchMode):
    """As on a card, capturing changes nothing, and a replay repeats the kernels on the same memory, without Python."""

    def __init__(self, card):
        super().__init__()
        self.card, self.kernels, self.undo = card, [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            if func._schema.is_mutable:
                self.undo.append((args[0], args[0].clone()))
            result = func(*args, **kwargs or {})
        self.kernels.append((func, args, kwargs or {}, result))
        return result

    @contextmanager
    def capture(self, *_, **__):
        with self, patch.object(self.card, "capturing", True):
            yield
        with torch._C.DisableTorchFunction():
            for tensor, before in reversed(self.undo):
                tensor.copy_(before)

    def replay(self):
        self.card.replays += 1
        with torch._C.DisableTorchFunction():
            for func, args, kwargs, result in self.kernels:
                for old, new in zip(tensors(result), tensors(func(*args, **kwargs)), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)

    def pool(self):
        return None


@contextmanager
def card(flash=True, gigabytes=8):
    """With flash attention it is an RTX 3060, and without a T4."""
    mode, load, size = Card(flash), loading.load_model, gigabytes * 2**30

    def load_onto_card(name, chat, dtype, device, rounded):
        model = load(name, chat, dtype, CPU, rounded)
        states = [vars(p.quant_state) for p in model.parameters() if hasattr(p, "quant_state")]
        mark([*model.parameters(), *model.buffers(), states])
        return model

    stream = SimpleNamespace(wait_stream=lambda _: None)
    cuda = {
        "get_device_capability": lambda *_: (8, 6) if flash else (7, 5),
        "get_device_name": lambda *_: "stand-in",
        "get_arch_list": lambda: ["sm_75", "sm_80", "compute_90"],
        "mem_get_info": lambda *_: (size, size),
        "memory_reserved": lambda *_: 0,
        "memory_allocated": lambda *_: 0,
        "get_per_process_memory_fraction": lambda *_: mode.share,
        "set_per_process_memory_fraction": lambda share, *_: setattr(mode, "share", share),
        "current_stream": lambda *_: stream,
        "stream": lambda _: nullcontext(),
        "CUDAGraph": lambda: Graph(mode),
        "graph": Graph.capture,
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **cuda))
        stack.enter_context(patch.object(graphs, "_side_stream", lambda _: stream))
        stack.enter_context(patch.object(loading, "device", lambda: CUDA))
        stack.enter_context(patch.object(loading, "load_model", load_onto_card))
        # Its check would find the true device in one pass and ours in the other.
        stack.enter_context(patch.dict(checkpoint._allowed_determinism_checks_to_fns, default=lambda t: {0: t.shape}))
        yield stack.enter_context(mode)
