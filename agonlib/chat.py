"""From messages to token ids and back, for any model's tokeniser."""

import math
import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

from jinja2 import TemplateError

from agonlib.responses import ANSWER_CLOSE, ANSWER_OPEN, THINK_CLOSE, THINK_OPEN
from agonlib.rollouts import Completion, Prompt
from agonlib.settings import Settings
from agonlib.task import Problem, Task, Turns

# Some templates print today's date. A prompt must be the same on every day, so they get a fixed one.
TODAYS_DATE = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
DATE = datetime(2026, 1, 1)


class Chat:
    def __init__(self, tokenizer: Any, thinking: bool, declared_stops: list[int]) -> None:
        self.tokenizer, self.thinking = tokenizer, thinking
        template = tokenizer.get_chat_template() if tokenizer.chat_template else ""
        self.template = TODAYS_DATE.sub(lambda call: repr(DATE.strftime(call[2])), template)
        self.encode = lru_cache(maxsize=2048)(self._encode)
        tags = (THINK_OPEN, THINK_CLOSE, ANSWER_OPEN, ANSWER_CLOSE)
        control = {
            token.content: i
            for i, token in tokenizer.added_tokens_decoder.items()
            if token.special and not any(tag.fullmatch(token.content) for tag in tags)
        }
        self.control = re.compile("|".join(map(re.escape, sorted(control, key=len, reverse=True))) or "(?!)")

        # One set of stop tokens serves sampling, masks and metrics. Configs often omit the one that ends a turn.
        question = {"role": "user", "content": "?"}
        _, found, after = self.render([question, {"role": "assistant", "content": "@@"}], reply=False).partition("@@")
        turn_end = self.control.search(after) if found else None
        stops = {*declared_stops, tokenizer.eos_token_id, control[turn_end[0]] if turn_end else None}
        self.stops = frozenset(stop for stop in stops if stop is not None)
        self.stop = control[turn_end[0]] if turn_end else tokenizer.eos_token_id  # for a response that we write

        # Some templates open the thinking themselves, so that the response holds only the closing tag.
        self.opening = ""
        if THINK_OPEN.search(THINK_CLOSE.split(self.render([question]))[-1]):
            self.opening, self.thinking = "<think>", True  # some do so even when they are asked not to

    def render(self, messages: list[dict[str, Any]], reply: bool = True) -> str:
        if not self.tokenizer.chat_template:
            end = {"assistant": self.tokenizer.eos_token or ""}
            turns = "".join(f"{m['role'].title()}:\n{m['content']}{end.get(m['role'], '')}\n\n" for m in messages)
            return turns + "Assistant:\n" if reply else turns
        try:
            known = {"chat_template": self.template, "enable_thinking": self.thinking}
            return self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=reply, **known)
        except TemplateError:
            if messages[0]["role"] != "system":
                raise
            system, first, *rest = messages  # some templates have no system role
            return self.render([{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest], reply)

    def messages(self, turns: Turns) -> list[dict[str, Any]]:
        # A problem or a rival's summary stays text: it cannot end a turn or start one.
        return [{"role": role, "content": self.control.sub(" ", content)} for role, content in turns]

    def text(self, turns: Turns) -> str:
        return self.render(self.messages(turns))

    def _encode(self, turns: Turns) -> tuple[int, ...]:
        # A template writes its own BOS; a raw prompt needs the tokeniser's.
        return tuple(self.tokenizer.encode(self.text(turns), add_special_tokens=not self.tokenizer.chat_template))

    def turns(self, task: Task, problem: Problem, summary: str | None, settings: Settings) -> Turns:
        if summary and len(summary.encode()) > settings.max_prompt_tokens:
            ids = self.tokenizer.encode(summary, add_special_tokens=False)
            if len(ids) > settings.max_prompt_tokens:
                summary = self.tokenizer.decode(ids[-settings.max_prompt_tokens :])
        return task.turns(problem.text, summary, settings, self.thinking, problem.before)

    def prompt(self, task: Task, problem: Problem, summary: str | None, settings: Settings) -> Prompt:
        return Prompt(problem, self.encode(self.turns(task, problem, summary, settings)))

    def decode(self, tokens: tuple[int, ...]) -> str:
        # Special tokens are not skipped wholesale, since think tags may be among them.
        text = self.control.sub("", self.tokenizer.decode(tokens[:-1] if tokens[-1] in self.stops else tokens))
        return self.opening + text

    def completion(self, tokens: Sequence[int], logprobs: list[float]) -> Completion:
        """What a row of a batch sampled, up to its first stop token."""
        length = next((i + 1 for i, token in enumerate(tokens) if token in self.stops), len(tokens))
        ids, logprobs = tuple(tokens[:length]), logprobs[:length]
        if math.isnan(sum(logprobs)):
            raise FloatingPointError("the model's output is not finite")
        return Completion(ids, logprobs, ids[-1] in self.stops, self.decode(ids))
