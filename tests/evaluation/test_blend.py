from types import SimpleNamespace

import numpy as np
import pytest
from inline import SMALL, run_inline
from toys import Walk

import cgpi_ray
from cgpi_ray import Study
from cgpi_ray.cli.main import main
from cgpi_ray.evaluation.methods import METHODS, decide
from cgpi_ray.settings.schedule import averaged_steps


def test_hand_computed_choices():
    lower, q = np.array([[0.0, 3, 1]] * 2), np.array([[4.0, 0, 2]] * 2)
    # CGPI-T's values are 4, 3, 2. With both bounds added they are 8, 10, 9; where a bound is missing, they stand.
    values = SimpleNamespace(lower=lower, q=q, upper=np.array([[4, 4, 6], [4, 4, np.inf]]), target=q)
    actions, shares = decide("", METHODS["CGPI-blend"], values)
    assert (actions.tolist(), shares[:, 0].tolist()) == ([1, 0], [1, 0])


@pytest.mark.parametrize(
    ("steps", "earlier"), [(1_000_000, [850_000, 900_000, 950_000]), (35_000, [20_000, 30_000]), (20_000, [])]
)
def test_the_checkpoints_are_late_ones(steps, earlier):
    assert averaged_steps(steps) == earlier


def test_it_averages_the_same_checkpoints_from_python_a_sweep_and_an_export():
    def returns(psi, method="CGPI-blend"):
        return (
            cgpi_ray.evaluate(psi, Walk, [method], episodes=2)[["episode_return", "action_change"]].to_numpy().tolist()
        )

    scores = run_inline({"lr": 0.03}, steps=10_500, seeds=1, methods=["CGPI-blend"]).results.scores
    swept = scores.query("method == 'CGPI-blend'")[["episode_return", "action_change"]].to_numpy().tolist()
    main(["export", "study", "copy"])
    early, last = (Study("study").agent(steps=steps) for steps in (10_000, 10_500))
    assert swept == returns(lambda obs, z: (early(obs, z) + last(obs, z)) / 2)
    assert swept == returns(Study("copy").agent()) == returns(cgpi_ray.train(Walk, steps=10_500, lr=0.03, **SMALL))
    assert swept != returns(lambda obs, z: last(obs, z))
