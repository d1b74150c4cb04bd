import copy
import signal
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from gymnasium.wrappers import TimeLimit
from hypothesis import given, settings
from hypothesis import strategies as st
from inline import run_inline, small_sweep
from learners import draw_block, paper_spec
from scripts import ROOT, is_gone, mlflow_runs, run, start, stored_steps, wait_until, work_of

import cgpi_ray
from cgpi_ray import Env, Study, UsageError
from cgpi_ray.algorithms.frames import FrameReplay
from cgpi_ray.algorithms.randomness import episode_seed, episode_source
from cgpi_ray.algorithms.training.learner import Learner
from cgpi_ray.cli.main import main
from cgpi_ray.envs.builtin.room.task import Room
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.experiment.launch.config import LaunchConfig
from cgpi_ray.kernels.pixels import interleaved

DOOM = Env("room-vizdoom", size=36)


def learner_on(env, **changes):
    env = EnvInfo(env)
    chosen = env.defaults.changed({"replay_size": 20, "batch_size": 3, "hidden": 8, "lr": 1e-3} | changes)
    spec = paper_spec(env, env.tasks.sources(None), chosen)
    return env, chosen, spec, closing(Learner(env, spec, seed=0))


@settings(max_examples=15)
@given(st.integers(1, 600), st.integers(0, 900), st.integers(0, 99))
def test_replay_gives_back_whole_stacks_also_from_its_chunks(size, more, seed):
    rng, stored, steps = np.random.default_rng(seed), {}, size + more
    replay, restored = (FrameReplay(size, (4, 1), np.int64, 2, (5, 2)) for _ in range(2))
    obs, age, chunks = np.full((4, 1), -1), 0, {}
    for step in range(steps):
        following, (terminated, truncated) = np.vstack([obs[1:], [step]]), rng.random(2) < 0.1
        replay.add(cgpi_ray.Transition(obs, 0, 0, following, terminated, truncated), np.zeros((5, 2)), np.zeros(2), age)
        chunks |= {index: replay.chunk(index) for index in replay.live_chunks() if index not in chunks}
        stored[step % size] = obs, following, terminated
        obs, age = (np.full((4, 1), -step - 2), 0) if terminated or truncated else (following, age + 1)
    for index in replay.live_chunks():
        restored.load_chunk(index, chunks[index])
    restored.load_state(replay.state())
    obs, following, terminated = map(np.array, zip(*(stored[slot] for slot in range(size)), strict=True))
    for each in (replay, restored):
        ours = each.stacks(np.arange(size))
        np.testing.assert_array_equal(ours[0], obs)
        np.testing.assert_array_equal(ours[1][~terminated], following[~terminated])


@pytest.mark.parametrize("env", [Env(DOOM, horizon=12), Env("room-state", split="near-far")])
def test_the_update_equals_the_method_as_written(env):
    env, chosen, spec, opened = learner_on(env, target_period=7, epsilon=0.5)
    sources, steps, replay = spec.sources, 50, {}
    with opened as learner, env.make() as world:
        initial = learner.weights()
        learner.train_until(steps)
        online = cgpi_ray.Agent(spec, [initial]).requires_grad_()
        target, optimiser = copy.deepcopy(online), torch.optim.Adam(online.parameters(), lr=chosen.lr)
        draws, episode, ended = draw_block(0, 0, np.zeros((1, 2)), 5, chosen), -1, True

        def psi(agent, obs, z):
            return agent(np.repeat(obs[None], len(z), axis=0), z)

        for step in range(steps):
            if ended:
                episode += 1
                goal = sources[episode_source(0, episode, len(sources))]
                obs = world.reset(seed=episode_seed(0, episode), options={"goal": goal})[0]
            noise, action, w = torch.tensor(draws.policies[step]), draws.random_action[step], online.task_vectors(goal)
            action = int((psi(online, obs, w + noise) @ w).amax(0).argmax()) if action < 0 else action
            following, reward, terminated, truncated, _ = world.step(action)
            replay[step % 20], ended = (
                (obs, goal, noise, action, reward, following, terminated),
                terminated or truncated,
            )
            obs, loss = following, 0
            if len(replay) < 20:
                continue
            for state, g, noise, action, reward, after, terminated in (replay[slot] for slot in draws.minibatch[step]):
                w, phi = online.task_vectors(g), online.features(state[None])[0, action]
                with torch.no_grad():
                    z = w + noise
                    best = torch.einsum("pad,pd->pa", psi(online, after, z), z).argmax(1)
                    y = phi + chosen.gamma * (not terminated) * psi(target, after, z)[range(5), best]
                loss += ((psi(online, state, z)[:, action] - y).square().mean() + (phi @ w - reward) ** 2) / 3
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if (step - 18) % 7 == 0:
                target.load_state_dict(online.state_dict())
    for name, expected in online.weights().items():
        assert np.linalg.norm(learner.weights()[name] - expected) <= 0.02 * np.linalg.norm(expected - initial[name])


def test_frames_are_stacked_as_channels():
    frames = np.random.default_rng(0).integers(256, size=(2, 4, 5, 7, 3), dtype=np.uint8)
    np.testing.assert_allclose(
        interleaved(frames), np.concatenate(frames.swapaxes(0, 1), axis=3) / 127.5 - 1, atol=1e-6
    )


def test_the_cnn_sees_each_stack_once(monkeypatch):
    rows, forward = [], torch.nn.Conv2d.forward
    with learner_on(DOOM, epsilon=0)[-1] as learner:
        learner.train_until(20)
        monkeypatch.setattr(torch.nn.Conv2d, "forward", lambda self, x: rows.append(x.shape[:2]) or forward(self, x))
        learner.train_until(21)
    assert [count for count, channels in rows if channels == 12] == [1, 3, 3, 3], (
        "to act; then s, and s' on both networks"
    )


def test_learned_rewards_fit_and_the_agent_reaches_new_goals():
    env, sources = (
        Env("room-state", horizon=15),
        [[x, y] for x in (-0.6, -0.2, 0.2, 0.6) for y in (-1, -0.8, -0.6, -0.4)],
    )
    quick = {"lr": 1e-3, "replay_size": 8000, "hidden": 32, "epsilon": 0.7, "target_period": 50, "gamma": 0.9}
    agent = cgpi_ray.train(env, steps=16_000, sources=sources, batch_size=64, **quick)
    rng, steps = np.random.default_rng(0), []
    with EnvInfo(env).make() as world:
        for episode, goal in enumerate(sources * 20):
            obs, ended = world.reset(seed=episode, options={"goal": goal})[0], False
            while not ended:
                action, before = rng.integers(5), obs
                obs, reward, *ends, _ = world.step(action)
                steps.append((before, action, goal, reward))
                ended = any(ends)
    obs, actions, goals, rewards = map(np.array, zip(*steps, strict=True))
    learned = (agent.features(obs)[range(len(obs)), actions] * agent.task_vectors(goals)).sum(1).numpy()
    success = cgpi_ray.evaluate(agent, env, ["GPI-S", "random"], "-0.4,-0.5; 0,-0.5; 0.4,-0.5; 0,-0.2")
    success = success.groupby("method")["episode_return"].mean()
    assert np.square(learned - rewards).mean() < 0.7 * rewards.var()
    assert success["GPI-S"] > 2 * success["random"] + 0.1


SHORT = {
    "space": {"replay_size": 600, "learning_starts": 550, "batch_size": 2},
    "seeds": 1,
    "episodes": 1,
    "targets": "0.9,-0.9",
    "sources": "-0.3,-0.9",
}


def chunk_files():
    return sorted(Path("study").glob("runs/*/frames/*"))


def test_resuming_is_exact_and_chunks_are_written_once_then_pruned():
    straight = run_inline(env=DOOM, **SHORT, steps=900, out="straight")
    run_inline(env=DOOM, **SHORT, steps=555)
    written = {path: path.stat().st_mtime_ns for path in chunk_files()}
    run_inline(env=DOOM, **SHORT, steps=790)
    assert {path: path.stat().st_mtime_ns for path in chunk_files()}.items() > written.items()
    chunk_files()[-1].write_bytes(b"damaged")
    resumed = run_inline(env=DOOM, **SHORT, steps=900)
    assert 900 - 768 <= resumed.work[0] <= 900 - 555, "from the newest checkpoint that does not need the damaged chunk"
    for name in ("scores.csv", "curves.csv"):
        assert resumed.files[name] == straight.files[name]
    for steps in (901, 902):
        run_inline(env=DOOM, **SHORT, steps=steps)
    assert [path.name[0] for path in chunk_files()] == ["1", "2"]


def drifting_room():
    room = Room("state")
    room.exact, reset = False, room.reset
    room.reset = lambda seed, options=None: reset(options=options)
    return TimeLimit(room, 50)


def test_an_engine_that_cannot_be_replayed_resumes_with_a_new_episode():
    run_inline(env=drifting_room, **SHORT, steps=610)
    done = run_inline(env=drifting_room, **SHORT, steps=700)
    assert done.work[0] == 90
    assert np.isfinite(done.results.curves[["loss", "reward_loss", "below_floor", "singular_value0"]]).all(axis=None)


def test_memory_is_checked_and_declared(monkeypatch):
    paper = {"env": "room-vizdoom", "space": {"replay_size": 65_536, "batch_size": 64}, "steps": 70_000}
    assert 65_536 * 84 * 84 * 3 < LaunchConfig.checked(vars(small_sweep(**paper)), "custom").trial_bytes < 2.5e9
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e9))
    with pytest.raises(UsageError, match=r"needs 2\.\d GB and 1.0 GB are free"):
        cgpi_ray.train("room-vizdoom", steps=70_000)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"space": {"constraint": 1}}, "constraint needs an environment that gives φ"),
        ({"network": torch.nn.Linear}, "needs the built-in network"),
        ({"space": {"env.size": 32}}, "at least 36 pixels"),
        ({"space": {"network.feature": 3}}, "did you mean 'features'"),
        ({"targets": "2,0"}, "targets are goals here"),
        ({"env": "reacher", "gpu_share": 0.5}, "gpu_share is for torch networks"),
    ],
)
def test_mistakes(fields, message):
    with pytest.raises(UsageError, match=message):
        run_inline(**{"env": DOOM} | fields)


@pytest.mark.usefixtures("own_ray", "ready_mlflow")
@pytest.mark.parametrize(("engine", "module"), [("vizdoom", "vizdoom"), ("dmlab", "deepmind_lab")])
@pytest.mark.slow
def test_the_script_is_killed_resumes_and_reports(engine, module, monkeypatch, capsys):
    pytest.importorskip(module)
    script = (ROOT / "sweeps/dmlab_hparams.py").read_text()
    Path("sweep.py").write_text(script.replace("    seeds=3,", "    seeds=1, checkpoint_seconds=0, episodes=1,"))
    # Ray counts a GPU that torch cannot use, so the trials share it and train on the CPU.
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    flags = "--steps=1400", "--out=study", "--set", f"env.engine={engine}", "lr=1e-3", "replay_size=600", "batch_size=4"
    with start(*flags) as sweep:
        wait_until(lambda: stored_steps() > 256 or sweep.poll() is not None)
        family = psutil.Process(sweep.pid).children(recursive=True)
        engines = [each for each in family if "doom" in each.name() or "Usfa" in each.name()]
        sweep.send_signal(signal.SIGKILL)
    assert engines
    wait_until(lambda: all(map(is_gone, engines)), 60)
    stored = stored_steps()
    assert work_of(run(*flags)) == 1400 - stored > 0

    page = Path("study/report.html").read_text()
    for words in (f"engine={engine}", "singular values", "below the floor", "no upper bound", "success rate"):
        assert words in page
    (seed,) = (each for each in mlflow_runs()[1] if each.info.run_name == "seed=0")
    agent, stored_agent = cgpi_ray.load_agent(seed.info.run_id), Study("study").agent()
    assert agent.task_vectors([0.3, 0.3]).equal(stored_agent.task_vectors([0.3, 0.3]))
    main(["render", "study", "--steps=3"])
    assert "CGPI-T" in capsys.readouterr().out
