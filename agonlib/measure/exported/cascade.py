"""Answer with the models in this folder: `python cascade.py "PROBLEM" ...` prints a line of JSON for each."""

import json
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

import torch
from agon_text import parse, withhold
from transformers import AutoModelForCausalLM, AutoTokenizer

HERE = Path(__file__).resolve().parent
PROMPTS = json.loads((HERE / "prompts.json").read_bytes())


@cache
def load(name: str) -> tuple[Any, Any]:
    model = AutoModelForCausalLM.from_pretrained(HERE / name).to("cuda" if torch.cuda.is_available() else "cpu")
    return model, AutoTokenizer.from_pretrained(HERE / name)


def respond(role: dict[str, Any], problem: str, summary: str = "") -> tuple[str, Any]:
    """The response, and its parts."""
    model, tokenizer = load(role["model"])
    control = re.compile(role["control_tokens"])  # in a problem or a summary, they must not end a turn
    if len(ids := tokenizer.encode(summary, add_special_tokens=False)) > PROMPTS["summary_tokens"]:
        summary = tokenizer.decode(ids[-PROMPTS["summary_tokens"] :])
    slots = {"problem": control.sub(" ", problem), "summary": control.sub(" ", summary)}
    pieces = role["pieces" if summary else "pieces_without_summary"]  # text, a slot's name, text, ...
    prompt = "".join(slots[piece] if i % 2 else piece for i, piece in enumerate(pieces))
    ids = torch.tensor([tokenizer.encode(prompt, add_special_tokens=not tokenizer.chat_template)], device=model.device)
    whole = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=role["max_new_tokens"])
    tokens = whole[0, ids.shape[1] :].tolist()
    finished = tokens[-1] in model.generation_config.eos_token_id
    text = role["opening"] + control.sub("", tokenizer.decode(tokens[: len(tokens) - finished]))
    return text, parse(text, PROMPTS["thinking"], finished)


def solve(problem: str) -> dict[str, str | None]:
    draft, (text, parts) = None, respond(PROMPTS["drafter"], problem)
    if "challenger" in PROMPTS:
        summary = withhold(parts.summary, parts.answer)
        draft, (text, parts) = text, respond(PROMPTS["challenger"], problem, summary)
    return {"problem": problem, "draft": draft, "response": text, "answer": parts.answer}


if __name__ == "__main__":
    for problem in sys.argv[1:]:
        print(json.dumps(solve(problem.strip())))
