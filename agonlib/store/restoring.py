"""Bring what checkpoints.py has saved back into the players."""

import json
from collections.abc import Sequence
from pathlib import Path

from safetensors import SafetensorError
from safetensors import torch as safetensors
from torch import Tensor

from agonlib.errors import UserError
from agonlib.player import Player
from agonlib.store import digests
from agonlib.store.checkpoints import weights
from agonlib.store.runs import CHECKPOINT, Run


def read(path: Path) -> dict[str, Tensor]:
    try:
        digests.check_tensors(path, content := path.read_bytes())  # not mapped: Windows could not replace it
        return {name: tensor for name, tensor in safetensors.load(content).items() if name != digests.KEY}
    except (OSError, SafetensorError) as error:
        raise UserError(f"Cannot read {path} ({error}): restore it, or train again.") from error


def set_weights(players: Sequence[Player], tensors: dict[str, Tensor]) -> None:
    for name, parameter in weights(players).items():
        if name not in tensors or tensors[name].shape != parameter.shape:
            raise UserError(f"The saved adapters do not fit the model at {name}: restore the model that was trained.")
        parameter.data.copy_(tensors[name])


def load_checkpoint(run: Run, players: Sequence[Player]) -> int:
    """Returns the number of steps done."""
    return restore(players, read(run.path / CHECKPOINT))


def restore(players: Sequence[Player], tensors: dict[str, Tensor]) -> int:
    """Put the players back into a `state`, and return its step."""
    set_weights(players, tensors)
    for player in players:
        moments = {
            i: {kind: tensors[f"{kind}/{player.name}/{name}"].clone() for kind in ("step", "exp_avg", "exp_avg_sq")}
            for i, name in enumerate(player.named_parameters)
            if f"step/{player.name}/{name}" in tensors
        }
        player.optimizer.load_state_dict({**player.optimizer.state_dict(), "state": moments})
        if (memory := tensors.get(f"memory/{player.name}")) is not None:
            player.memory = json.loads(memory.numpy().tobytes())
    return int(tensors["step"])


def snapshots(run: Run) -> dict[int, Path]:
    return {int(path.stem): path for path in sorted(run.path.glob("snapshots/[0-9]*.safetensors"))}
