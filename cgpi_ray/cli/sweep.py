"""`Sweep`: what a sweep script declares."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cgpi_ray.cli.commandline import one_line_errors
from cgpi_ray.cli.flags import read_flags
from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.experiment.variants import Variant, chosen_variants
from cgpi_ray.usercode.lookup import importing

if TYPE_CHECKING:
    from cgpi_ray.envs.spec import EnvLike
    from cgpi_ray.evaluation.choice import Methods
    from cgpi_ray.experiment.reader import Study

_BUDGET_FIELDS = {"steps", "seeds", "tuning_steps", "tuning_seeds", "samples"}


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """An experiment: it tunes each algorithm on source tasks, retrains the winner, and scores its transfer.

    The values are checked by `run` and `main`, before anything is started or written.
    """

    name: str
    """Names the MLflow experiment and the default folder."""
    env: "EnvLike | Sequence[EnvLike]"
    """One environment or several. Each has its own winner and its own normalisation."""
    algorithms: Any = "usfa"
    """What to compare: names, classes, `Variant`s or `External`s, in a list or in a dict that names them."""
    space: Mapping[str, Any] = field(default_factory=dict)
    """The values to try for each hyperparameter, as lists or Tune's spaces. The others keep their defaults.

    An axis goes to each algorithm that has a setting of its name.

    `network.NAME` is a setting of the network. Each `env.NAME` gives another environment, and each `method.NAME`
    another method: those are all reported, never selected."""
    network: Callable[..., Any] | str | None = None
    """Builds a torch module from (obs_shape, actions, d), in place of the MLP."""
    steps: int = 50_000
    """Training steps of each reported agent."""
    seeds: int = 4
    """Reported agents."""
    tuning_steps: int | None = None
    """Training steps of each tuning agent; `steps` by default."""
    tuning_seeds: int = 2
    """Agents for each configuration."""
    search: str | None = None
    """"grid", "halving" or "optuna". By default, "optuna" if the space holds a range and otherwise "grid"."""
    samples: int | None = None
    """The configurations that Optuna suggests in all; 24 by default."""
    round_size: int | None = None
    """How many it suggests before it hears their scores; 4 by default."""
    sources: Any = None
    """The training tasks: "one-hot" (the default), "signed-one-hot", "cube", "cube:COUNT[:SEED]" or an array."""
    targets: Any = None
    """The test tasks, given in the same way; "cube" by default. A room has its own goals for both."""
    methods: "Methods" = ()
    """Test-time methods to report beside the six: built-in names, or functions of `Values`."""
    references: Sequence[str] = ()
    """"random" play, and a "specialist" trained on each target, to report beside them."""
    episodes: int = 10
    """Evaluation episodes for each method and target."""
    paper: Mapping[str, Any] | None = None
    """The fields that `--paper` replaces. Empty if the sweep already has the paper's budget."""
    out: str | os.PathLike[str] | None = None
    """The study folder; results/NAME by default."""
    address: str | None = None
    """A Ray cluster. By default, the one running on this machine, or else a private Ray."""
    cpus: int | None = None
    """Use a private Ray with this many cores."""
    checkpoint_seconds: float = 20
    """The most training that an interruption costs each running agent."""
    resources: Mapping[str, float] = field(default_factory=dict)
    """Ray resources that each trial needs besides its one CPU, such as {"memory": 4e9}."""
    gpu_share: float = 0
    """The part of a GPU that a trial takes where the cluster has any, such as 0.25. It needs a torch network."""
    files: Sequence[str | os.PathLike[str]] = ()
    """Data files or folders that the environment reads, for workers that have their own disks."""
    pin: Mapping[str, str] = field(default_factory=dict)
    """Stored identities to keep despite edits, by the name of an environment, algorithm or method, or "network"."""

    def run(self) -> "Study":
        """Does whatever the study folder does not hold yet, and returns the results."""
        if importing.get():
            raise UsageError('a script that is imported for its code must keep .run() under if __name__ == "__main__"')
        study = _drive(self, "custom", dry_run=False)
        assert study is not None
        return study

    def main(self, argv: Sequence[str] | None = None) -> None:
        """Runs as a script, with the standard flags."""
        if importing.get():
            return
        with one_line_errors():
            flags = read_flags(self.name, argv)
            sweep = self._as_in_the_paper() if flags.paper else self
            axes = {**sweep.space, **flags.axes} if flags.axes else sweep.space
            if "steps" in flags.fields:
                flags.fields.setdefault("tuning_steps", None)
            if "methods" in flags.fields:
                flags.fields["methods"] = _with_declared(flags.fields["methods"], sweep.methods)
            if "algorithms" in flags.fields or (flags.axes and sweep.algorithms != "usfa"):
                flags.fields["algorithms"] = _flagged(flags.fields.get("algorithms"), sweep.algorithms, flags.axes)
            if flags.pins:
                flags.fields["pin"] = {**sweep.pin, **flags.pins}
            resized = flags.axes or _BUDGET_FIELDS & flags.fields.keys()
            budget_name = "custom" if resized else "paper" if flags.paper or self.paper == {} else "laptop"
            _drive(dataclasses.replace(sweep, space=axes, **flags.fields), budget_name, dry_run=flags.dry_run)

    def _as_in_the_paper(self) -> "Sweep":
        if self.paper is None:
            raise UsageError("--paper needs the sweep to declare `paper={...}`")
        known = [each.name for each in dataclasses.fields(self)]
        for name in self.paper:
            if name not in known:
                raise unknown("field of paper", name, known)
        return dataclasses.replace(self, **self.paper)


def _with_declared(names: str, declared: "Methods") -> dict[str, Any]:
    """The flag may name the script's own functions too."""
    from cgpi_ray.evaluation.choice import chosen_methods

    chosen = chosen_methods(names, known=chosen_methods(declared))
    return {name: method.rule or name for name, method in chosen.items()}


def _flagged(names: str | None, declared: Any, axes: Mapping[str, Any]) -> dict[str, Variant]:
    """The flag may name the script's own algorithms too, and `--set` replaces an axis in all of them."""
    variants = chosen_variants(declared)
    variants = variants if names is None else chosen_variants(names, known=variants)
    return {name: variant.without(axes) for name, variant in variants.items()}


def _drive(sweep: Sweep, budget_name: str, *, dry_run: bool) -> "Study | None":
    # Imported in stages, so that a typing mistake is answered before the heavy libraries load.
    from cgpi_ray.experiment.launch.config import LaunchConfig

    launch = LaunchConfig.checked(vars(sweep), budget_name)

    from cgpi_ray.cli.driver import drive

    return drive(launch, dry_run=dry_run)
