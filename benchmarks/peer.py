"""`cgpi_ray.train` beside morl-baselines' Envelope, in updates a second on MO-Gymnasium.

MORL_PYTHON names the Python of an environment that has morl-baselines.
"""

import os
import subprocess
from functools import partial

from timing import header, medians, row
from training import tuned_rate

ENVS = ("fruit-tree-v0", "deep-sea-treasure-v0", "minecart-v0")
SETTINGS = {"hidden": (128, 256), "batch_size": 32, "replay_size": 2048, "target_period": 500}
ENVELOPE = """
import sys, time, mo_gymnasium, torch
from morl_baselines.multi_policy.envelope.envelope import Envelope
torch.set_num_threads(1)
agent = Envelope(
    mo_gymnasium.make(sys.argv[1]), net_arch=[128, 256], batch_size=32, buffer_size=2048, learning_starts=2048,
    target_net_update_freq=500, num_sample_w=5, envelope=sys.argv[2] == "True", per=False, max_grad_norm=None,
    initial_epsilon=0.1, final_epsilon=0.1, gamma=0.9, learning_rate=1e-4, log=False, device="cpu", seed=0,
)
agent.train(2100)
for _ in sys.stdin:
    start = time.perf_counter()
    agent.train(300, reset_num_timesteps=False)
    print(300 / (time.perf_counter() - start), flush=True)
"""
DIFFERENCES = """
Both make one update a step, on 32 transitions × 5 weight vectors, with hidden layers of 128 and 256 and one thread.
Envelope draws its vectors anew for each update and maximises over all five in its target, which takes 5 times the
rows in its two target passes. With envelope=False it makes a double-DQN target as cgpi_ray does. cgpi_ray keeps the
vectors with the transition, so it can cache target outputs; it acts on 5 vectors, not 1; and it adds one-hot inputs for
small integers. Prioritised replay, gradient clipping and logging are off in Envelope, which only makes it faster."""


def rate_of(peer):
    print(file=peer.stdin, flush=True)
    return float(peer.stdout.readline())


def main():
    if not (python := os.environ.get("MORL_PYTHON")):
        print("\nSet MORL_PYTHON to compare with morl-baselines.")
        return
    header("updates/s", "Envelope", "with envelope=False", "cgpi_ray", "ratios")
    start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    for env in ENVS:
        full, plain = (start([python, "-W", "ignore", "-c", ENVELOPE, env, str(flag)]) for flag in (True, False))
        with full, plain:
            *theirs, ours = medians(
                partial(rate_of, full), partial(rate_of, plain), partial(tuned_rate, env, SETTINGS, 4000)
            )
        row(env, *(f"{rate:,.0f}" for rate in (*theirs, ours)), " and ".join(f"{ours / rate:.1f}×" for rate in theirs))
    print(DIFFERENCES)
