"""`load_agent`: a reported agent, back from its MLflow run."""

import json
import tempfile
from pathlib import Path
from typing import Any

from cgpi_ray.algorithms.choice import agent_spec, built_in_algorithm, find_algorithm, users_algorithm_kind
from cgpi_ray.algorithms.networks.kinds import Network, is_users, require_unedited, users_network
from cgpi_ray.errors import UsageError
from cgpi_ray.evaluation.agent import Agent
from cgpi_ray.study.files import unpack
from cgpi_ray.study.runs.run import PAPER, is_external
from cgpi_ray.tracking.connection import Address
from cgpi_ray.tracking.nodes import AGENT_FOLDER


def load_agent(run_id: str, network: Network | str | None = None, *, algorithm: Any = None, pin: bool = False) -> Agent:
    """`run_id` is that of a `seed=N` run. The study folder is not needed, but your own network or algorithm class is.

    With `pin`, that code is taken to compute the same as the stored one, however it has been edited.
    """
    address = Address()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            folder = Path(address.connect(create=False).download_artifacts(run_id.strip(), AGENT_FOLDER, scratch))
            run = json.loads((folder / "run.json").read_bytes())
        except Exception as error:  # any of them may quote the address
            raise UsageError(
                f"run {run_id} at {address} holds no agent ({address.reason(error)}); choose a run named seed=N"
            ) from None
        paths = sorted(folder.glob("weights-*"), key=lambda path: int(path.stem.removeprefix("weights-")))
        late_weights = [unpack(path.read_bytes()) for path in paths]
    kind, network, stored = run["network"], users_network(network), run.get("algorithm", PAPER)
    if is_external(stored):
        raise UsageError(f"run {run_id} is of an External, of which a study keeps the returns and no weights")
    for name, own, given in (("network", kind, network), ("algorithm", stored, algorithm)):
        if is_users(own) and not given:
            raise UsageError(f"run {run_id} has the {name} {own['name']}; give it as load_agent(run_id, {name}=...)")
    code: Any = find_algorithm(algorithm) if is_users(stored) else built_in_algorithm(stored)
    if not pin:
        require_unedited(kind, network, "add pin=True")
        if is_users(stored) and users_algorithm_kind(code)["code"] != stored["code"]:
            raise UsageError(
                f"that is not the algorithm {stored['name']} as it was when this agent was trained; "
                "if it computes the same, add pin=True"
            )
    return Agent(agent_spec(code, kind, network, run["hyperparameters"], run["sources"]), late_weights)
