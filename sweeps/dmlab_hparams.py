"""The paper's pixel experiment, with learned features. Without DeepMind Lab, add --set env.engine=vizdoom."""

from cgpi_ray import Sweep

sweep = Sweep(
    name="dmlab-hparams",
    env="room",
    space={
        "env.engine": "dmlab",
        "env.split": "left-right",
        "env.size": 36,
        "lr": [5e-4, 1e-4],
        "hidden": 64,
        "target_period": 100,
        "replay_size": 4096,
        "epsilon": 0.5,
        "gamma": 0.9,
    },
    steps=30_000,
    tuning_steps=16_000,
    tuning_seeds=1,
    seeds=3,
    references=["random"],
    gpu_share=0.25,
    paper={
        "space": {
            "env.engine": "dmlab",
            "env.split": ["left-right", "near-far"],
            "lr": [1e-4, 1e-5],
            "batch_size": [16, 64],
        },
        "steps": 3_000_000,
        "tuning_steps": 3_000_000,
        "tuning_seeds": 3,
        "seeds": 16,
    },
)

if __name__ == "__main__":
    sweep.main()
