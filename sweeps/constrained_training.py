"""Plain against constrained training. Each constrained agent forks from a plain one at half the budget."""

from cgpi_ray import Sweep

sweep = Sweep(
    name="constrained-training",
    env="scavenger-4",
    space={"constraint": [0.1, 1, 5]},
    steps=150_000,
    tuning_seeds=2,
    seeds=4,
    paper={"steps": 1_000_000, "tuning_seeds": 3, "seeds": 16},
)

if __name__ == "__main__":
    sweep.main()
