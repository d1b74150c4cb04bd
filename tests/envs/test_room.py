import math
import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import psutil
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

from cgpi_ray.envs.builtin.room.engine import BODY, PILLAR, STRIDE, WALL
from cgpi_ray.envs.builtin.room.task import ENGINES, Room
from cgpi_ray.errors import UsageError

FORWARD, TURN_LEFT, TURN_RIGHT, STRAFE_LEFT, STRAFE_RIGHT = range(5)
CORNERS = list(product((-1, 1), repeat=2))
HORIZON = 50
in_3d = pytest.mark.parametrize("engine", ["dmlab", "vizdoom"], indirect=True, scope="module")


@pytest.fixture(scope="module", params=ENGINES)
def engine(request):
    if request.param == "dmlab":
        pytest.importorskip("deepmind_lab", reason="DeepMind Lab is not built and on the path")
    if request.param == "vizdoom":
        pytest.importorskip("vizdoom", reason="the extra `pixels` is not installed")
    return request.param


@pytest.fixture(scope="module")
def room(engine):
    with Room(engine, size=36, render_mode="rgb_array") as room:
        yield room


def bearing(room, point):
    """Degrees to the left of where the agent looks."""
    x, y, heading = room.pose
    return (math.degrees(math.atan2(point[1] - y, point[0] - x)) - heading + 180) % 360 - 180


def towards(room, point):
    off = bearing(room, point)
    return FORWARD if abs(off) <= 12 else TURN_LEFT if off > 0 else TURN_RIGHT


def face(room, point):
    for _ in range(12):
        frame = room.step(TURN_LEFT if bearing(room, point) > 0 else TURN_RIGHT)[0]
    return frame


def steer(room, seed, goal):
    """Returns the rewards, and whether the episode terminated."""
    room.reset(seed=seed, options={"goal": goal})
    rewards, terminated = [], False
    while not terminated and len(rewards) < HORIZON:
        _, reward, terminated, truncated, _ = room.step(towards(room, goal))
        assert not truncated
        rewards.append(reward)
    return rewards, terminated


def wander(room, seed, steps=HORIZON):
    observations = [room.reset(seed=seed)[0]]
    for action in np.random.default_rng(seed).choice(5, steps, p=[0.4, 0.15, 0.15, 0.15, 0.15]):
        observations.append(room.step(action)[0])
    return np.array(observations)


def red(frame):
    return (frame[..., 0] > 200) & (frame[..., 1:].max(axis=-1) < 60)


@pytest.mark.parametrize(("split", "axis"), [("left-right", 0), ("near-far", 1)])
def test_sources_and_targets_lie_in_opposite_halves(split, axis):
    room = Room("state", split)
    assert room.source_goals.shape == room.target_goals.shape == (8, 2)
    assert room.source_goals.dtype == room.target_goals.dtype == np.float64
    assert (room.source_goals[:, axis] < 0).all() and (room.target_goals[:, axis] > 0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"engine": "vizdom"}, "did you mean 'vizdoom'"),
        ({"split": "up-down"}, "unknown split 'up-down'"),
        ({"size": 38}, "for size: input should be a multiple of 4"),
        ({"size": 0}, "for size"),
        ({"render_mode": "human"}, "unknown render_mode 'human'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(UsageError, match=message):
        Room(**{"engine": "state", **arguments})


@pytest.mark.parametrize("goal", [(1.01, 0), (0, -2), (math.nan, 0), (0, 0, 0), [[0], [0]], 0.5, "left", None])
def test_a_bad_goal_is_refused(goal):
    with pytest.raises(UsageError, match="for goal"):
        Room("state").reset(options={"goal": goal})


def test_misuse_is_refused():
    room = Room("state")
    with pytest.raises(ResetNeeded):
        room.step(FORWARD)
    with pytest.raises(UsageError, match="did you mean 'goal'"):
        room.reset(options={"gaol": (0, 0)})
    room.reset()
    with pytest.raises(ValueError, match="from 0 to 4"):
        room.step(-1)


@pytest.mark.parametrize(
    ("name", "module", "message"),
    [
        ("dmlab", "deepmind_lab", r"github\.com/google-deepmind/lab.*docs/users/build\.md.*room-vizdoom.*`pixels`"),
        ("vizdoom", "vizdoom", "extra `pixels`"),
    ],
)
def test_a_missing_engine_says_how_to_get_one(name, module, message, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=message):
        Room(name)


def test_the_state_is_the_pose_and_the_goal_as_the_agent_sees_it():
    room = Room("state")
    observation, _ = room.reset(seed=0, options={"goal": (-0.9, 0.3)})
    x, y, heading = room.pose
    assert observation[:2] * WALL == pytest.approx((x, y))
    assert math.degrees(math.atan2(observation[3], observation[2])) == pytest.approx(heading)
    assert math.degrees(math.atan2(observation[5], observation[4])) == pytest.approx(bearing(room, (-0.9, 0.3)))


def test_by_default_every_source_is_drawn_and_nothing_else():
    room = Room("state")
    firsts = [room.reset(seed=seed)[0] for seed in range(60)]
    drawn = [
        tuple(goal)
        for (seed, first), goal in product(enumerate(firsts), room.source_goals)
        if np.array_equal(first, room.reset(seed=seed, options={"goal": goal})[0])
    ]
    assert len(drawn) == len(firsts)
    assert len(set(drawn)) == len(room.source_goals)


@pytest.mark.parametrize("split", ["left-right", "near-far"])
def test_random_play_succeeds_now_and_then(split):
    room, rng = Room("state", split), np.random.default_rng(0)
    successes = 0
    for seed in range(400):
        room.reset(seed=seed)
        successes += any(room.step(action)[2] for action in rng.integers(5, size=HORIZON))
    assert 0.05 < successes / 400 < 0.3


def test_gymnasium_accepts_it(engine):
    with Room(engine, size=36, render_mode="rgb_array") as room:
        check_env(room, skip_render_check=True, skip_close_check=True)
        room.reset(seed=0)
        assert room.render().shape == (36, 36, 3) and room.render().dtype == np.uint8


def test_starts_vary_out_of_reach_of_every_goal_and_agree_across_engines(room):
    plain, starts = Room("state"), set()
    for seed in range(20):
        room.reset(seed=seed)
        plain.reset(seed=seed)
        assert room.pose[:2] == pytest.approx(plain.pose[:2], abs=0.005)
        assert room.pose.heading == pytest.approx(plain.pose.heading, abs=0.1)
        assert room.pose.y < -1 - PILLAR
        starts.add(room.pose)
    assert len(starts) == 20


@pytest.mark.parametrize(("action", "direction"), [(FORWARD, 0), (STRAFE_LEFT, 90), (STRAFE_RIGHT, -90)])
def test_walking_goes_the_named_way_at_about_a_stride(room, action, direction):
    room.reset(seed=0, options={"goal": (1, 1)})
    for _ in range(4):
        room.step(FORWARD)
    for _ in range(7):
        room.step(action)
    before = room.pose
    room.step(action)
    assert abs((bearing(room, before) - direction) % 360 - 180) < 5
    assert math.dist(before[:2], room.pose[:2]) == pytest.approx(STRIDE, rel=0.1)


@pytest.mark.parametrize(("action", "degrees"), [(TURN_LEFT, 20), (TURN_RIGHT, -20)])
def test_turning_goes_the_named_way_on_the_spot(room, action, degrees):
    room.reset(seed=0)
    x, y, heading = room.pose
    room.step(action)
    assert room.pose == pytest.approx((x, y, heading + degrees), abs=0.05)


def test_steering_reaches_every_goal_for_one_reward(room):
    for seed, goal in enumerate([*room.source_goals, *room.target_goals, *CORNERS]):
        rewards, terminated = steer(room, seed, goal)
        assert terminated and len(rewards) <= 35
        assert rewards == [0.0] * (len(rewards) - 1) + [1.0]
        assert math.dist(room.pose[:2], goal) < PILLAR


@pytest.mark.parametrize("corner", CORNERS)
def test_walls_hold_and_the_pillar_shows_from_the_opposite_corner(room, corner):
    goal = -np.array(corner)
    room.reset(seed=0, options={"goal": goal})
    for _ in range(HORIZON):
        room.step(towards(room, np.array(corner) * 2 * WALL))
    assert room.pose[:2] == pytest.approx(np.array(corner) * (WALL - BODY), abs=0.02)
    face(room, goal)
    assert red(room.render()).sum() >= 4


@in_3d
def test_the_pillar_is_drawn_where_the_goal_is(engine):
    with Room(engine, size=84) as room:
        for goal in [(-0.4, -0.3), (0.7, 0.2), (0, 1)]:
            room.reset(seed=1, options={"goal": goal})
            columns = np.flatnonzero(red(face(room, goal)).any(axis=0))
            assert columns.mean() == pytest.approx(41.5 - 42 * math.tan(math.radians(bearing(room, goal))), abs=1)


@in_3d
def test_each_wall_has_its_own_colour(room):
    room.reset(seed=0, options={"goal": (1, 1)})
    for _ in range(6):
        room.step(FORWARD)
    colours = [face(room, point)[16, 14:22].mean(axis=0) for point in [(-9, 0), (0, 9), (9, 0), (0, -9)]]
    hues = np.array([colour / colour.sum() for colour in colours])
    assert np.abs(hues[:, None] - hues).sum(axis=-1)[np.triu_indices(4, 1)].min() > 0.2


def test_an_episode_does_not_depend_on_earlier_ones_or_on_other_rooms(engine, room):
    assert room.exact
    with Room(engine, size=36) as fresh:
        expected = wander(fresh, seed=3)
        assert not np.array_equal(expected, wander(fresh, seed=4))
        assert steer(room, 0, (0.3, -0.3))[1]
        np.testing.assert_array_equal(wander(room, seed=3), expected)
        for steps in range(12):
            wander(room, seed=steps, steps=steps)
            np.testing.assert_array_equal(wander(room, seed=3), expected)


def test_it_closes_twice_and_starts_again(engine):
    children = set(psutil.Process().children())
    room = Room(engine, size=36)
    room.close()
    assert set(psutil.Process().children()) == children
    first = room.reset(seed=0)[0]
    room.close()
    room.close()
    assert set(psutil.Process().children()) == children
    with room:
        np.testing.assert_array_equal(room.reset(seed=0)[0], first)


PLAYER = """
import sys, threading
from cgpi_ray.envs.builtin.room.task import Room

room = Room(sys.argv[1], size=36)
starter = threading.Thread(target=room.reset)
starter.start()
starter.join()
room.reset()
room.step(0)
print("playing", flush=True)
sys.stdin.read()
"""


def shared_memory_of(process):
    paths = (each.path.removesuffix(" (deleted)") for each in process.memory_maps())
    return [Path(path) for path in paths if path.startswith("/dev/shm/")]


@in_3d
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties a child's life to its parent's")
@pytest.mark.parametrize("killed", [True, False], ids=["killed", "never closed"])
def test_an_engine_opens_no_port_and_leaves_nothing_behind(engine, killed, tmp_path):
    with psutil.Popen(
        [sys.executable, "-c", PLAYER, engine],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(tmp_path)},
    ) as player:
        assert player.stdout.readline() == b"playing\n"
        children = player.children(recursive=True)
        assert len(children) == (engine == "vizdoom")
        assert [port for each in (player, *children) for port in each.net_connections("inet")] == []
        shared = [path for each in (player, *children) for path in shared_memory_of(each)]
        if killed:
            player.kill()
    assert player.returncode == (-9 if killed else 0)
    psutil.wait_procs(children, timeout=1)
    assert [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE] == []
    assert [path for path in shared if path.exists()] == []
    assert list(tmp_path.iterdir()) == []
