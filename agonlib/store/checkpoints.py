"""Save the players, and bring them back. One file, replaced atomically, holds all that resuming needs."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from peft import get_peft_model_state_dict
from safetensors import SafetensorError
from safetensors import torch as safetensors
from torch import Tensor

from agonlib.errors import UserError
from agonlib.loading import locate
from agonlib.player import Player
from agonlib.store import digests
from agonlib.store.runs import BEST, CHECKPOINT, Run, write_atomically

SNAPSHOTS = 4  # after the one before training


def _serialised(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.save({k: t.detach().cpu().contiguous() for k, t in tensors.items()}, {"format": "pt"})


def write(path: Path, tensors: dict[str, Tensor]) -> None:
    """With a digest. It is a tensor, since metadata is written in no fixed order and resuming keeps every byte."""
    if any(tensor.dtype in (torch.uint8, torch.bool) for tensor in tensors.values()):
        return write_atomically(path, _serialised(tensors))  # such a tensor could take the digest's place, the last
    room = {digests.KEY: torch.zeros(digests.SIZE, dtype=torch.uint8)}
    write_atomically(path, digests.seal_tensors(_serialised(tensors | room)))


def weights(players: Sequence[Player]) -> dict[str, Tensor]:
    return {f"{player.name}/{name}": p for player in players for name, p in player.named_parameters.items()}


def snapshot_steps(steps: int) -> set[int]:
    return {steps * i // SNAPSHOTS for i in range(SNAPSHOTS + 1)}


def due(step: int, steps: int, every: int) -> bool:
    return step % every == 0 or step in snapshot_steps(steps)


def state(players: Sequence[Player], step: int) -> dict[str, Tensor]:
    """All that resuming needs. No random state is kept: it derives from the seed and the step."""
    tensors = {"step": torch.tensor(step), **weights(players)}
    for player in players:
        for name, parameter in player.named_parameters.items():
            for kind, value in player.optimizer.state.get(parameter, {}).items():
                tensors[f"{kind}/{player.name}/{name}"] = value
        if player.memory:
            text = bytearray(json.dumps(player.memory), "ascii")
            tensors[f"memory/{player.name}"] = torch.frombuffer(text, dtype=torch.int8)
    return tensors


def save(run: Run, players: Sequence[Player], step: int, steps: int) -> None:
    """`step` of `steps` are done."""
    if step in snapshot_steps(steps):  # the players over time, for cross-play
        write(snapshot(run, step), weights(players))
    write(run.path / CHECKPOINT, state(players, step))
    save_best(run, players, step)  # after the checkpoint, so that no step in it is ever played again
    export_adapters(run, players)


def save_best(run: Run, players: Sequence[Player], step: int) -> None:
    if step == run.best_step(step):
        write(run.path / BEST, {"step": torch.tensor(step), **weights(players)})


def export_adapters(run: Run, players: Sequence[Player]) -> None:
    """Ordinary PEFT folders."""
    for player in players:
        folder, peft = run.path / "adapters" / player.name, player.base.peft
        config = peft.peft_config[player.adapter].to_dict() | {
            "base_model_name_or_path": locate(player.base.name),
            "inference_mode": True,
        }
        tensors = get_peft_model_state_dict(peft, adapter_name=player.adapter, save_embedding_layers=False)
        if player.base.family == "gemma4":  # name the layers as they stand in the model that AutoModelForCausalLM loads
            tensors = {
                name.replace(".model.model.", ".model.model.language_model.", 1): t for name, t in tensors.items()
            }
            names = sorted({path.rsplit(".", 1)[-1] for path in player.base.linears})
            config["target_modules"] = rf"model\.language_model\.(.*\.)?({'|'.join(names)})"
        write_atomically(folder / "adapter_config.json", json.dumps(config, indent=1, default=sorted).encode())
        path, content = folder / "adapter_model.safetensors", _serialised(tensors)
        digests.beside(path).unlink(missing_ok=True)  # a kill may leave no digest, but never a stale one
        write_atomically(path, content)
        write_atomically(digests.beside(path), digests.line(path, content))


def snapshot(run: Run, step: int) -> Path:
    return run.path / "snapshots" / f"{step:06d}.safetensors"


def snapshots(run: Run) -> dict[int, Path]:
    return {int(path.stem): path for path in sorted(run.path.glob("snapshots/[0-9]*.safetensors"))}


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


def has_weights(run: Run) -> bool:
    return run.has(CHECKPOINT) or bool(snapshots(run))


def _read_snapshot(run: Run, step: int) -> dict[str, Tensor]:
    return read(snapshot(run, step)) | {"step": torch.tensor(step)}


def at(run: Run, step: int | str | None) -> dict[str, Tensor]:
    """The players after a step, with that step. "best" is the best on validation, and None the last that was saved."""
    kept = snapshots(run)
    last = read(run.path / CHECKPOINT) if run.has(CHECKPOINT) else _read_snapshot(run, max(kept))
    if step is None:
        return last
    best = [read(run.path / BEST)] if run.has(BEST) else []
    whole = {int(tensors["step"]): tensors for tensors in (*best, last)}
    if step == "best" and (step := run.best_step(int(last["step"]))) is None:
        cure = "give --step a number, or train with --eval-every"
        raise UserError(f"{run.path} has no validation scores, so it has no best step: {cure}.")
    if step in whole:
        return whole[int(step)]
    if step not in kept:
        steps = ", ".join(map(str, sorted({*kept, *whole})))
        raise UserError(f"{run.path} kept no weights of step {step}: give --step one of {steps}.")
    return _read_snapshot(run, int(step))
