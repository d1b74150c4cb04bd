"""`cgpi_ray.evaluate` against the physics that it cannot avoid, and against itself on ten times the targets."""

import mujoco
import numpy as np
from plain_loop import BareReacher
from timing import header, medians, row, seconds

import cgpi_ray

CALLS, TIMED_CALLS = 400_000, 100_000


def bare_physics():
    arm = BareReacher()
    arm.reset()
    model, data, ctrl = arm.model, arm.data, arm.data.ctrl
    for torque in np.random.default_rng(0).integers(-1, 2, (TIMED_CALLS // 10, 2)):
        ctrl[:] = torque
        for _ in range(10):
            mujoco.mj_step(model, data, 2)


def main():
    agent = cgpi_ray.train("reacher", steps=20_000)
    bare, ours = medians(
        lambda: seconds(bare_physics) * CALLS / TIMED_CALLS,
        lambda: seconds(lambda: cgpi_ray.evaluate(agent, "reacher")),
    )
    header("evaluation", "reference", "cgpi_ray", "time ratio")
    row(
        "one Reacher agent, against 400,000 bare two-step MuJoCo calls",
        f"{bare:.1f} s",
        f"{ours:.1f} s",
        f"{ours / bare:.2f}",
    )

    agent = cgpi_ray.train("scavenger-10", steps=20_000)

    def per_target(count):
        return lambda: 1000 * seconds(lambda: cgpi_ray.evaluate(agent, "scavenger-10", targets=f"cube:{count}")) / count

    few, many = medians(per_target(100), per_target(1024))
    row(
        "Scavenger d = 10, a target among 1,024 against one among 100",
        f"{few:.1f} ms",
        f"{many:.1f} ms",
        f"{many / few:.2f}",
    )
