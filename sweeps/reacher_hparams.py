"""The paper's Reacher experiment: tune on the four goals, then transfer to all of {-1, 1}^4."""

from cgpi_ray import Sweep

sweep = Sweep(
    name="reacher-hparams",
    env="reacher",
    space={"lr": [3e-4, 1e-4], "target_period": [100, 500]},
    steps=30_000,
    tuning_seeds=2,
    seeds=4,
    paper={
        "space": {
            "hidden": ["64x128", "128x256", "256x256"],
            "lr": [3e-4, 1e-4, 3e-5],
            "target_period": [100, 500],
            "batch_size": [1, 8, 32],
        },
        "steps": 1_000_000,
        "tuning_seeds": 3,
        "seeds": 16,
    },
)

if __name__ == "__main__":
    sweep.main()
