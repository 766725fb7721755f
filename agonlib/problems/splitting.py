"""Deal problems into training, validation and test, so that no copy of one is on both sides."""

import re
from collections import defaultdict
from dataclasses import replace

from agonlib.graders.options import options_of
from agonlib.problems.rows import Tally
from agonlib.task import Problem, Splits, fingerprint, split_by_hash

HARD_TRAIN, HARD_TEST, HARD_VALIDATION = 3000, 300, 300


def content(problem: Problem) -> str:
    """What copies of a problem share, whatever their letter case, their spacing and the order of their options."""
    text = problem.text
    lettered = re.search(r"[Bb] ?[).:\]．、）]", text)  # a quick look first
    options = list(options_of(problem).values()) if lettered else []
    end = len(text)
    for option in reversed(options):
        end = max(text.rfind(option, 0, end), 0)
    if end and options:
        rest = text[text.rfind(options[-1]) + len(options[-1]) :]
        text = "|".join([text[:end], *sorted(options), rest])
    whole = "|".join([*(words for _, words in problem.before), text, problem.image.digest if problem.image else ""])
    return re.sub(r" (?:(?<!\w )|(?!\w))", "", " ".join(whole.casefold().split()))  # 1 23 is not 12 3


def _gold(problem: Problem) -> str:
    return options_of(problem).get(problem.answer, problem.answer)


def by_hash(problems: list[Problem], fill: bool = True) -> Splits:
    """By hash, with all copies of a question together, unless the turns before it make it another problem."""
    copies: dict[str, list[Problem]] = defaultdict(list)
    for problem in problems:
        copies[content(replace(problem, before=()))].append(problem)
    names: dict[Problem, str] = {}
    for group in copies.values():
        differ = len({p.before for p in group}) > 1 and (len(set(map(_gold, group))) > 1 or not group[0].answer)
        name = min(replace(p, before=()).key for p in group)
        names |= {p: content(p) if differ else name for p in group}
    drawn = split_by_hash(map(Problem, set(names.values())))
    train, test, validation = parts = [{p.text for p in part} for part in (drawn.train, drawn.test, drawn.validation)]
    for i, part in enumerate(parts):
        # A tiny file's hashes can miss a split. It then takes one problem, with its copies, from another.
        donor = max(range(3), key=lambda j: (len(parts[j]), j))
        if fill and not part and (len(parts[donor]) > 1 or (parts[donor] and donor > i)):
            part.add(min(parts[donor], key=fingerprint))
            parts[donor] -= part
    return Splits(
        [p for p in problems if names[p] in train],
        [p for p in problems if names[p] in validation],
        [p for p in problems if names[p] in test],
    )


def count_once(splits: Splits, tally: Tally) -> None:
    """Copies of a held-out problem would narrow its interval. In training they only weigh more, so they stay."""
    for part in (splits.train, splits.validation, splits.test):
        training = part is splits.train
        what = "Rows that repeat a training problem" if training else "Left out, rows that repeat a held-out problem"
        firsts: dict[str, Problem] = {}
        for problem in part:
            if (first := firsts.setdefault(content(problem), problem)) is not problem:
                tally.add(what if _gold(first) == _gold(problem) else f"{what} with another answer", problem.where)
        if not training:
            part[:] = firsts.values()


def own_splits(found: dict[str, list[Problem]], notes: list[str], tally: Tally) -> Splits:
    """A data set's own, less the rows that repeat a held-out problem. A missing one is carved from training."""
    own = {role: found.get(role, []) for role in ("train", "validation", "test")}
    for role, others in (("validation", ["test"]), ("train", ["test", "validation"])):
        held_out = {content(problem) for other in others for problem in own[other]}
        kept = []
        for problem in own[role]:
            if held_out and content(problem) in held_out:
                tally.add(f"Left out, {role} rows that duplicate a held-out problem", problem.where)
            else:
                kept.append(problem)
        own[role] = kept
    if found.keys() == {"train"}:
        return replace(by_hash(own["train"]), notes=notes)
    for role in ("test", "validation"):
        if role not in found:
            carved = getattr(by_hash(own["train"], fill=False), role)
            if len(carved) < len(own["train"]):
                taken = set(carved)
                own[role], own["train"] = carved, [problem for problem in own["train"] if problem not in taken]
    return Splits(own["train"], own["validation"], own["test"], notes)


def paper_split(problems: list[Problem], notes: list[str]) -> Splits:
    """The paper's sizes. Each split is drawn from the same split of all DeepMath, so neither leaks into the other."""
    distinct = {content(problem): problem for problem in reversed(problems)}
    pools = split_by_hash(sorted(distinct.values(), key=lambda problem: fingerprint(problem.key)))
    splits = Splits(pools.train[:HARD_TRAIN], pools.validation[:HARD_VALIDATION], pools.test[:HARD_TEST], notes)
    if repeats := len(problems) - len(distinct):
        notes.append(f"Left out, rows that repeat a problem: {repeats:,}")
    if spare := len(distinct) - len(splits.train) - len(splits.validation) - len(splits.test):
        notes.append(f"Left out, rows beyond the paper's {HARD_TRAIN:,} to train and {HARD_TEST} held out: {spare:,}")
    return splits
