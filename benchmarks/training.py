"""`cgpi_ray.train` beside the plain loop, in steps a second after the replay buffer has filled."""

import gymnasium
import torch
from own_code import TorchLoss, TorchMlp, TunedMlp
from plain_loop import BareReacher, ConstrainedLoop, PlainLoop
from timing import header, medians, row, seconds

import cgpi_ray

REACHER = {"hidden": (128, 256), "batch_size": 32, "replay_size": 2048, "target_period": 500}
SCAVENGER = {"hidden": (128, 256), "batch_size": 1, "replay_size": 256, "target_period": 100}
CASES = [
    ("reacher", {}),
    ("reacher", {"batch_size": 8}),
    ("reacher", {"batch_size": 1}),
    *(("reacher", {"hidden": hidden, "batch_size": batch}) for hidden in [(64, 128), (256, 256)] for batch in (32, 1)),
    ("reacher", {"hidden": (100, 300, 50), "batch_size": 128}),
    ("scavenger-2", {}),
    ("scavenger-4", {}),
    ("scavenger-4", {"batch_size": 16}),
    ("scavenger-4", {"hidden": (256, 256)}),
    ("scavenger-4", {"constraint": 0.1}),
    ("reacher", {"constraint": 0.1}),
    ("reacher", {"algorithm": TorchLoss}),
    ("reacher", {"algorithm": TorchLoss, "batch_size": 1}),
    ("scavenger-4", {"algorithm": TorchLoss}),
    ("reacher", {"network": TunedMlp}),
    ("reacher", {"network": TorchMlp}),
]
OWN = {
    TorchLoss: "with a user's torch loss",
    TunedMlp: "with a user's network on `cgpi_ray.MLP`",
    TorchMlp: "with a user's network of torch's layers",
}


class TensorScavenger:
    """The baseline borrows the package's compiled Scavenger, so the ratio owes nothing to a slow environment."""

    actions, horizon = 4, 50

    def __init__(self, d):
        self.env, self.d, self.observations = gymnasium.make("cgpi_ray/Scavenger-v0", d=d).unwrapped, d, 121 * (d + 1)
        self.env.reset(seed=0)

    def reset(self):
        return torch.from_numpy(self.env.reset()[0])

    def step(self, action):
        return map(torch.from_numpy, self.env.step(action)[:2])


def tuned_rate(env, settings, steps):
    def took(total, **changes):
        return seconds(lambda: cgpi_ray.train(env, steps=total, **settings | changes))

    # A constrained run is plain for its first half, so only its second half is timed.
    before = steps if "constraint" in settings else settings["replay_size"]
    return steps / (took(before + steps) - took(before, constraint=0))


def compare(env, changes):
    reacher = env == "reacher"
    settings = (REACHER if reacher else SCAVENGER) | changes
    own = {name: settings.pop(name) for name in ("algorithm", "network") if name in settings}
    world = BareReacher() if reacher else TensorScavenger(int(env[-1]))
    loop = (
        ConstrainedLoop(world, floor=-3.1 * reacher, **settings)
        if "constraint" in changes
        else PlainLoop(world, **settings)
    )
    if "network" in own:
        del settings["hidden"]
    return medians(lambda: loop.steps_a_second(500), lambda: tuned_rate(env, settings | own, 2000 if own else 4000))


def main():
    header("training", "plain loop, steps/s", "cgpi_ray, steps/s", "ratio")
    for env, changes in CASES:
        plain, tuned = compare(env, changes)
        words = [
            OWN.get(value) or f"{key}={'x'.join(map(str, value)) if key == 'hidden' else value}"
            for key, value in sorted(changes.items(), key=lambda item: item[1] in OWN)
        ]
        name = " ".join([env, *words])
        row(name, f"{plain:,.0f}", f"{tuned:,.0f}", f"{tuned / plain:.1f}×")
