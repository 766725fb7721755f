"""The `imitate` arm, the control of `critic`: fine-tune on the same expert answers, with no game.

The loss -log pi(expert's answer) is the policy gradient's with an advantage of 1, so the same loop serves. A
group is 2N copies of one answer: it is flat, and the 1 comes as credit.
"""

from collections.abc import Sequence
from dataclasses import replace

from agon import Game
from agonlib.arms import GRPO
from agonlib.arms._teaching import written
from agonlib.arms.critic import check_experts
from agonlib.player import Player
from agonlib.rollouts import Duel, Sampling, settled
from agonlib.settings import Settings
from agonlib.task import Problem, Task


class Imitate(Game):
    def check(self, task: Task, settings: Settings) -> None:
        check_experts(task)

    def duels(self, drafter: Player, challenger: Player, problems: Sequence[Problem], sampling: Sampling) -> list[Duel]:
        thought, duels = "<think></think>\n" if drafter.base.chat.thinking else "", []
        for problem in problems:
            answer = self.task.expert(problem)
            shown = written(drafter, self.prompt(drafter, problem), f"{thought}{answer}\n<answer>{answer}</answer>")
            shown = replace(shown, answer=answer, verdict=settled(True), credit=[1.0] * len(shown))
            duels.append(Duel(shown, replace(shown)))
        return duels


CHANGES = GRPO | {"game": Imitate}
