from functools import partial

import numpy as np
import pytest
from inline import run_inline
from toys import RandomMdp, Walk

import cgpi_ray
from cgpi_ray import Study, UsageError
from cgpi_ray.evaluation.methods import PAPER_METHODS

pytestmark = pytest.mark.usefixtures("few_resamples")


def clamped(values):
    return np.minimum(np.maximum(values.q, values.lower), values.upper)


def from_sources(values):
    return np.einsum("nsad,nd->nsa", values.source_psi, values.target).max(axis=1)


def blend(values, share=0.5):
    return share * values.q + (1 - share) * values.lower


def test_functions_that_restate_built_in_methods_act_like_them():
    mdp = RandomMdp(2, 2, low=-1, terminates=True)
    agent = cgpi_ray.train(mdp.env, steps=300, replay_size=32, hidden=16)
    methods = ["CGPI-T", clamped, "GPI-S", f"{__name__}:from_sources", "GPI-T", partial(blend, share=1)]
    table = cgpi_ray.evaluate(agent, mdp.env, methods).set_index("method")
    assert table.index.unique().tolist() == ["CGPI-T", "clamped", "GPI-S", "from_sources", "GPI-T", "blend share=1"]
    for theirs, ours in table.index.unique().to_numpy().reshape(3, 2):
        assert table.loc[ours, "episode_return"].tolist() == table.loc[theirs, "episode_return"].tolist()
    assert table.loc["clamped", "action_change"].tolist() == table.loc["CGPI-T", "action_change"].tolist()
    assert table.loc["clamped", "action_change"].any()


def test_a_method_that_overwrites_its_arrays_harms_nothing():
    def vandal(values):
        scores = values.lower.copy()
        values.target[:] = values.sources[:] = values.source_psi[:] = 0
        return scores

    table = cgpi_ray.evaluate(cgpi_ray.train(Walk, steps=10, learning_starts=10), Walk, [vandal, "GPI-S"]).set_index(
        "method"
    )
    assert table.loc["vandal", "episode_return"].tolist() == table.loc["GPI-S", "episode_return"].tolist()


def test_method_axes_add_methods_to_a_study_without_training_or_moving_the_six():
    first = run_inline({})
    second = run_inline({"method.share": [1, 0]}, methods={"my blend": blend, "other": clamped})
    assert second.work == (0, 3 * 3)
    scores = second.results.scores.set_index("method")
    assert scores.index.unique().tolist() == [*PAPER_METHODS, "my blend share=0", "my blend share=1", "other"]
    assert scores.loc["my blend share=0", "score"].tolist() == scores.loc["GPI-S", "score"].tolist()
    assert second.results.scores.query("method in @PAPER_METHODS").reset_index(drop=True).equals(first.results.scores)
    assert run_inline({"method.share": [0, 1, 0.5]}, methods={"my blend": blend}).work == (0, 3)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"methods": [lambda values: values.qq]},
            r"method lambda raised AttributeError.*test_own_methods.py:\d+.*Values",
        ),
        ({"methods": [lambda q, lower: q]}, "function of one cgpi_ray.Values"),
        ({"methods": [lambda values: values.q.argmax(axis=1)]}, r"shape \(N, actions\)"),
        ({"methods": [lambda values: values.q * np.nan]}, "returned NaN"),
        ({"methods": [lambda values: values.q, lambda values: values.lower]}, "two methods are named lambda"),
        ({"methods": {"gpi-s": blend}}, "not be a built-in one"),
        ({"methods": ["nowhere:mine"]}, "method nowhere:mine needs the module nowhere"),
        ({"methods": ["toys:mine"]}, "the module toys has no mine"),
        ({"methods": [blend], "space": {"method.shar": [1]}}, "method.shar is not a keyword"),
        ({"references": ["oracle"]}, "unknown reference 'oracle'"),
    ],
)
def test_mistakes_are_found_before_anything_is_written(fields, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        run_inline(**fields)
    assert not any(tmp_path.iterdir())


def test_random_play_earns_the_uniform_policys_return():
    mdp = RandomMdp(3, 2)
    visits, expected = np.full(6, 1 / 6), 0
    for _ in range(8):
        expected += visits @ mdp.phi.mean(axis=1) @ [1, -1]
        visits = visits @ mdp.moves.mean(axis=1)
    returns = cgpi_ray.evaluate(mdp.exact, mdp.env, ["random"], [1, -1], episodes=1000)["episode_return"]
    assert abs(returns.mean() - expected) < 3 * returns.sem()


def test_references_are_scored_on_the_six_methods_scale():
    first, second = run_inline(), run_inline(references=["specialist", "random"])
    assert second.work == (4 * 3 * 300, 4 * 3 + 3)
    assert second.results.scale.equals(first.results.scale)
    scores = second.results.scores.set_index(["method", "seed"]).sort_index()
    assert scores.loc["random", 0]["episode_return"].tolist() != scores.loc["random", 1]["episode_return"].tolist()
    settings = Study("study").agent().hyperparameters.model_dump()
    alone = cgpi_ray.train(Walk, steps=300, seed=2, sources=[1, -1], **settings)
    expected = cgpi_ray.evaluate(alone, Walk, ["GPI-T"], [1, -1], episodes=2)["episode_return"]
    assert scores.loc["specialist", 2].query("w0 == 1 and w1 == -1")["episode_return"].tolist() == expected.tolist()
