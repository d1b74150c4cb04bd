"""The paper's Scavenger experiment, with two and with four classes of object."""

from cgpi_ray import Sweep

sweep = Sweep(
    name="scavenger-hparams",
    env=["scavenger-2", "scavenger-4"],
    space={"lr": [3e-4, 1e-4], "batch_size": [1, 4]},
    steps=60_000,
    tuning_seeds=2,
    seeds=4,
    paper={
        "space": {
            "hidden": ["64x128", "128x256", "256x256"],
            "lr": [3e-4, 1e-4, 3e-5],
            "replay_size": [1, 128, 256],
            "batch_size": [1, 4, 8, 16],
        },
        "steps": 1_000_000,
        "tuning_seeds": 3,
        "seeds": 16,
    },
)

if __name__ == "__main__":
    sweep.main()
