import agon


class Brief(agon.Game):
    @staticmethod
    def check(task, settings):
        assert task.kind == "maze"

    def pay(self, duels):
        super().pay(duels)
        for _, challenge in duels:
            challenge.terms["brevity"] = -0.01 * len(challenge)


harsh = agon.Arm({**agon.AGON, (agon.RIGHT, agon.WRONG): (3, -1)}, game=Brief)
