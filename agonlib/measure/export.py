"""`eval.py --export`: merged models, their prompts, a model card, and a program that needs only transformers."""

import copy
import inspect
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

import transformers
from transformers.pytorch_utils import Conv1D

from agon import Game
from agonlib import families, loading, plugins, responses
from agonlib.analysis import report, results
from agonlib.chat import Chat
from agonlib.engine.player import FastPlayer
from agonlib.engine.unpack import Unpacked
from agonlib.errors import UserError
from agonlib.graders import masking, programs
from agonlib.measure import saved
from agonlib.player import Base, Player
from agonlib.rollouts import Sampling
from agonlib.settings import SHIPPED
from agonlib.store import facts, rules
from agonlib.store.runs import Run
from agonlib.task import Turns

_TEMPLATES = Path(__file__).with_name("exported")
_TOKENISER_FILES = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_PARTIAL = ".partial"  # inside the folder, for as long as an export is under way
_PARTS = ("drafter", "challenger", "agon_text", "prompts.json", "cascade.py", "README.md")
# All that an exported game may replace. cascade.py does the rest as Game does, whatever a subclass would do.
EXPORTABLE = rules.NOT_ANSWERING | {"cascade", "roles", "lineups", "player_class"}


def check(run: Run, folder: Path) -> None:
    leftovers = (_PARTIAL, *_PARTS) if (folder / _PARTIAL).is_dir() else ()
    if folder.is_file() or any(entry.name not in leftovers for entry in folder.glob("*")):
        raise UserError(f"{folder} is not empty: give --export a new or empty folder.")
    arm = run.config["arm"]
    if arm["players"] > 2:
        raise UserError(f"{run.path} has {arm['players']} players, and an export holds one or two: use --predict.")
    if own := " and ".join(sorted(set(arm["overrides"]) - EXPORTABLE)):
        raise UserError(f"{run.path} answers through the {own} of {arm['game']}, which an export lacks: use --predict.")
    if loading.sees(run.settings.model):
        raise UserError(f"An export reads text alone: use --predict, or load {run.path / 'adapters'} with peft.")


def save_model(player: Player, folder: Path) -> None:
    """The adapter goes into the base as it was trained on, with its rounding, and not into the original weights."""
    base = player.base
    adapted = tuple(f"{path}." for path in base.linears)
    tensors = {name: tensor.cpu() for name, tensor in base.model.state_dict().items() if not name.startswith(adapted)}
    original = families.linears(families.skeleton(base.model.config.get_text_config()))
    for path in base.linears:
        layer = Unpacked(base, path, player.adapter)
        tensors[f"{path}.weight"] = (layer.weight.T if isinstance(original.get(path), Conv1D) else layer.weight).cpu()
        tensors |= {} if layer.bias is None else {f"{path}.bias": layer.bias.cpu()}
    config = copy.deepcopy(base.model.config)
    vars(config).pop("quantization_config", None)
    options = {
        "dtype": base.dtype,
        "attn_implementation": "eager",
        "use_kernels": False,
    }  # in place of ours; it is not saved
    model = type(base.model).from_pretrained(None, config=config, state_dict=tensors, **options)
    stops = sorted(base.chat.stops)
    # It has no max_new_tokens, which vLLM would take for a cap on its whole server.
    model.generation_config = transformers.GenerationConfig(
        do_sample=True,
        temperature=Sampling.temperature,
        top_p=Sampling.top_p,
        top_k=0,
        eos_token_id=stops,
        pad_token_id=stops[0],
    )
    model.save_pretrained(folder, save_original_format=False)
    base.chat.tokenizer.save_pretrained(folder)
    _keep_readable(base, folder)
    _save_template(base.chat, folder)


def _save_template(chat: Chat, folder: Path) -> None:
    """A server passes no `enable_thinking`, and a template's own default need not be what was trained."""
    if "enable_thinking" in chat.template:
        default = f"{{%- set enable_thinking = enable_thinking | default({str(chat.thinking).lower()}) %}}"
        (folder / "chat_template.jinja").write_text(default + chat.template, encoding="utf-8")
        config = json.loads((path := folder / "tokenizer_config.json").read_bytes())
        if "chat_template" in config:
            path.write_text(json.dumps(config | {"chat_template": default + chat.template}, indent=2))


def _keep_readable(base: Base, folder: Path) -> None:
    """llama.cpp's converter runs transformers 4, which misreads what 5 writes. It reads the base's own files."""
    names = {*base.chat.tokenizer.vocab_files_names.values(), *_TOKENISER_FILES}
    for name in names:
        if file := loading.file_of(base.name, name):
            shutil.copyfile(file, folder / name)
    config = json.loads((folder / "config.json").read_bytes())
    original = json.loads(Path(loading.file_of(base.name, "config.json") or "").read_bytes())
    if "layer_types" in original:
        config["layer_types"] = original["layer_types"]
    if "rope_theta" in (rope := config.get("rope_parameters") or {}):
        config["rope_theta"] = rope["rope_theta"]
        if rope.get("rope_type", "default") != "default":
            config["rope_scaling"] = rope
    (folder / "config.json").write_text(json.dumps(config, indent=2))


def _prompt(game: Game, player: Player, reads: bool) -> dict[str, Any]:
    chat, settings = player.base.chat, game.settings

    def turns(problem: str, summary: str) -> Turns:
        return game.task.turns(problem, summary if reads else None, settings, chat.thinking)

    shown = turns("{problem}", "{summary}")
    # Text and the names of slots take turns. Braces could not mark the slots: an example may hold those too.
    whole, empty = (chat.text(turns("\0problem\0", summary)).split("\0") for summary in ("\0summary\0", ""))
    return {
        "messages": [{"role": role, "content": content} for role, content in shown],
        "text": chat.text(shown),
        "text_without_summary": chat.text(turns("{problem}", "")),  # some templates trim a turn
        "pieces": whole,
        "pieces_without_summary": empty,
        "max_new_tokens": player.settings.max_tokens,
        "opening": chat.opening,
        "control_tokens": chat.control.pattern,
    }


def _save_text_tools(game: Game, folder: Path) -> None:
    """Our own files, so that the program cuts and withholds as we do."""
    folder.mkdir()
    for module in (responses, programs, masking):
        (folder / f"{module.__name__.rpartition('.')[2]}.py").write_text(inspect.getsource(module), encoding="utf-8")
    summary = "programs.explanation(summary, answer)" if facts.withheld(game.task) == "code" else "summary"
    if game.settings.withhold == "value":
        summary = f"masking.mask({summary}, answer)"
    imports = "from . import masking, programs\nfrom .responses import parse\n"
    (folder / "__init__.py").write_text(f"{imports}\n\ndef withhold(summary, answer):\n    return {summary}\n")


def _block(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())  # names from the user's files stay text


def _card(run: Run, game: Game, order: Sequence[Player], step: int) -> str:
    settings, names = game.settings, list(dict.fromkeys(player.base.name for player in order))
    on_hub = [name for name in names if name not in SHIPPED and not Path(name).exists()]
    metadata = {"library_name": "transformers", "pipeline_tag": "text-generation", "tags": ["agon"]}
    about = {
        "base": ", ".join(name if name in on_hub else Path(name).name for name in names),
        "problems": Path(settings.data).name,
        "arm": plugins.label(settings.arm),
        "steps": f"{step}, after those of {Path(settings.init).name}" if settings.init else f"{step}",
        "withheld": f"the answer's {settings.withhold}",
    }
    scores = "The run was unfinished, so it has none."
    if run.finished and run.read("outcomes.json")["step"] != step:
        scores = f"The run's scores are those of its last step. `eval.py RUN --step {step}` scores this one."
    elif run.finished:
        study = results.Study([run])
        scores = _block("\n".join([report.text_table(study.table()), "", *study.notes()]))
    pair = "One model drafts a solution. The challenger reads the draft's summary, and answers."
    return Template((_TEMPLATES / "card.md").read_text(encoding="utf-8")).substitute(
        metadata="\n".join(f"{k}: {json.dumps(v)}" for k, v in (metadata | {"base_model": on_hub}).items() if v),
        title="An Agon cascade" if len(order) > 1 else "A model trained with Agon",
        method=pair if len(order) > 1 else "It answers in one pass.",
        facts=_block(report.text_table(list(about.items()))),
        scores=scores,
        program=(_TEMPLATES / "cascade.py").read_text(encoding="utf-8"),
    )


def _write_parts(run: Run, game: Game, order: Sequence[Player], step: int, out: Path) -> None:
    roles = ("drafter", "challenger")
    prompts: dict[str, Any] = {"thinking": order[0].base.chat.thinking}
    prompts["summary_tokens"] = game.settings.max_prompt_tokens
    for role, player in zip(roles, order, strict=False):
        model = roles[order.index(player)]  # a player with both roles is saved once
        if model == role:
            save_model(player, out / role)
        prompts[role] = {"model": model, **_prompt(game, player, role == "challenger")}
    (out / "prompts.json").write_text(json.dumps(prompts, indent=1))
    (out / "cascade.py").write_bytes((_TEMPLATES / "cascade.py").read_bytes())
    _save_text_tools(game, out / "agon_text")
    (out / "README.md").write_bytes(_card(run, game, order, step).encode(errors="replace"))


def write(run: Run, game: Game, order: Sequence[Player], step: int, folder: Path) -> None:
    """The files appear together at the end, so an export that was cut short cannot pass for a whole one."""
    if len(order) > 1 and facts.withheld(game.task) == "own":
        raise UserError("This task has a `withhold` of its own, which an export cannot apply: use --predict.")
    if len(order) > 2 or any(type(player) not in (Player, FastPlayer) for player in order):
        raise UserError(f"{run.path} answers with players that an export cannot stand in for: use --predict.")
    scratch = folder / _PARTIAL
    if scratch.exists():  # an export was killed here
        for name in _PARTS:
            if (folder / name).exists():
                (folder / name).replace(scratch / name)
        shutil.rmtree(scratch)
    scratch.mkdir(parents=True)
    try:
        _write_parts(run, game, order, step, scratch)
    except Exception as error:  # safetensors has a class of its own for a full disk
        shutil.rmtree(scratch)
        raise UserError(
            f"The export to {folder} failed, and left nothing ({type(error).__name__}: {error})."
        ) from error
    for name in _PARTS:
        if (scratch / name).exists():
            (scratch / name).rename(folder / name)
    scratch.rmdir()


def of(run: Run, folder: Path, step: int | str | None = None) -> None:
    check(run, folder)
    game, done, order, _ = saved.load(run, saved.task_for_new_problems(run), step=step)
    write(run, game, order, done, folder)
