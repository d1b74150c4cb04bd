"""The algorithms that docs/algorithms.md builds up."""

import multiprocessing
import os
import runpy
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from guides import IDEAS, blocks, ideas_script
from inline import run_inline
from learners import own_learner
from scripts import checkpoints, mlflow_runs, run, start, stored_steps, wait_until, work_of
from toys import RandomMdp

import cgpi_ray

pytestmark = pytest.mark.usefixtures("few_resamples")

TERMINATING = RandomMdp(0, 3, low=-1, terminates=True).env


@pytest.fixture
def guide():
    Path("ideas.py").write_text(ideas_script(steps=700, seeds=1))
    return runpy.run_path("ideas.py")


def stored(study):
    """The weights and the last checkpoints."""
    files = Path(study).glob("runs/*/weights-*")
    last = (paths[-1] for paths in checkpoints(study).values())
    return {path.relative_to(study): path.read_bytes() for path in (*files, *last)}


def test_each_part_takes_at_most_15_lines_and_the_whole_algorithm_80():
    lines = {name: block for block in blocks("algorithms.md") for name in IDEAS if f"class {name}(" in block}
    assert [name for name, block in lines.items() if block.count("\n") > 15] == ["Sphere"]
    assert list(lines) == IDEAS
    assert lines["Sphere"].count("\n") <= 80


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", IDEAS)
def test_each_resumes_to_the_same_bytes_after_kill_9(guide, name):
    own = guide[name].Settings.model_fields
    space = {"hidden": None, "replay_size": None} | {axis: x for axis, x in guide["sweep"].space.items() if axis in own}
    fields = vars(guide["sweep"]) | {"space": space}

    def sweep(**changes):
        return run_inline(**fields | changes | {"algorithms": runpy.run_path("ideas.py")[name]})

    straight = sweep(out="straight")

    def die_after_a_checkpoint(item, result):
        return os.kill(os.getpid(), signal.SIGKILL) if item.step else result

    doomed = multiprocessing.get_context("fork").Process(
        target=sweep, kwargs={"alter": die_after_a_checkpoint, "report_seconds": 1e-3}
    )
    doomed.start()
    doomed.join()
    assert (doomed.exitcode, stored_steps()) == (-signal.SIGKILL, 256)
    resumed = sweep()
    assert resumed.work[0] == 700 - 256
    assert stored("study") == stored("straight")
    assert [resumed.files[each] for each in ("scores.csv", "curves.csv")] == [
        straight.files[each] for each in ("scores.csv", "curves.csv")
    ]


@pytest.mark.slow
@pytest.mark.usefixtures("own_ray", "ready_mlflow")
def test_all_of_them_resume_after_kill_9_of_a_real_sweep(monkeypatch):
    steps = 6000
    Path("sweep.py").write_text(ideas_script(steps=steps, seeds=1, checkpoint_seconds=0))
    with start("--cpus=7") as sweep:
        wait_until(lambda: len(checkpoints()) == len(IDEAS))
        os.killpg(sweep.pid, signal.SIGKILL)
    done = stored_steps()
    assert 0 < work_of(run("--cpus=2")) == len(IDEAS) * steps - done
    straight = run_inline(**vars(runpy.run_path("sweep.py")["sweep"]) | {"out": "straight"})
    assert Path("study/scores.csv").read_bytes() == straight.files["scores.csv"]
    assert stored("study") == stored("straight")

    (seed,) = (each for each in mlflow_runs()[1] if "curve/epsilon" in each.data.metrics)
    monkeypatch.syspath_prepend(".")
    agent = cgpi_ray.load_agent(seed.info.run_id, algorithm="sweep:DecayingEpsilon")
    assert agent.weights().keys() == cgpi_ray.Study("study").agent(algorithm="DecayingEpsilon").weights().keys()
    del sys.modules["sweep"]


def test_each_changes_training(guide):
    def weights(algorithm):
        agent = cgpi_ray.train(
            TERMINATING, algorithm=algorithm, steps=100, replay_size=16, hidden=8, gamma=0.99, lr=0.1
        )
        return agent.weights()["layers.0.weight"].tobytes()

    assert len({weights(each) for each in ["usfa", *(guide[name] for name in IDEAS[:-1])]}) == 7


def test_n_step_targets_equal_sums_along_the_trajectory(guide):
    steps = []

    class Recorded(guide["NStep"]):
        def store(self, transition):
            steps.append((transition, self.z))
            super().store(transition)

    learner = own_learner(TERMINATING, Recorded, replay_size=37, hidden=8, n=4, gamma=0.8)
    learner.train_until(300)
    usfa, ends = learner.algorithm, set()
    for start_step in range(300 - 37, 300):
        expected, z = np.zeros(3), steps[start_step][1]
        for k, (step, _) in enumerate(steps[start_step : start_step + 4]):
            expected = expected + 0.8**k * step.phi
            if step.terminated or step.truncated:
                break
        ends.add((step.terminated, k))
        inputs = torch.tensor(step.next_obs).expand(5, -1), torch.tensor(z)
        best = torch.einsum("pad,pd->pa", usfa.network(*inputs), inputs[1]).argmax(1)
        expected = (
            expected + 0.8 ** (k + 1) * (not step.terminated) * usfa.target_network(*inputs)[range(5), best].numpy()
        )
        np.testing.assert_allclose(usfa.td_target(usfa.minibatch([start_step % 37]))[0], expected, atol=1e-5)
    assert {(True, 0), (False, 3)} < ends


def test_polyak_targets_are_a_moving_average(guide):
    learner = own_learner(TERMINATING, guide["Polyak"], replay_size=4, hidden=8, tau=0.1, lr=0.01)
    expected = learner.weights()
    for step in range(4, 30):
        learner.train_until(step)
        expected = {name: 0.9 * expected[name] + 0.1 * array for name, array in learner.weights().items()}
    for name, array in expected.items():
        np.testing.assert_allclose(learner.state()[f"target.{name}"], array, atol=1e-6)


def test_the_whole_algorithm_learns_a_task_that_it_never_acts_on(guide):
    mdp, w = RandomMdp(1, 2, gamma=0.7, terminates=True), np.array([0.6, -0.8])
    agent = cgpi_ray.train(
        lambda: mdp.env(3), algorithm=guide["Sphere"], steps=2500, gamma=0.7, width=32, target_period=50, lr=2e-3
    )
    learned = agent(torch.eye(6), torch.tensor(w).expand(6, 2)).numpy() @ w
    exact = mdp.optimal_psi(w) @ w
    assert np.abs(learned - exact).mean() < 0.3 * exact.std()
