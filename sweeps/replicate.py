"""The paper's experiments at full length, with its chosen hyperparameters. Both sweeps share one study."""

from dataclasses import replace

from cgpi_ray import Sweep

plain = Sweep(
    name="replicate",
    env=["scavenger-2", "scavenger-4", "reacher"],
    steps=1_000_000,
    seeds=16,
    methods=["CGPI-T-upper", "CGPI-blend"],
    paper={},
)
constrained = replace(plain, env="scavenger-4", space={"constraint": 0.1})

if __name__ == "__main__":
    constrained.main()  # first, so that the plain runs pass its fork only once
    plain.main()
