"""`load_agent`: a reported agent, back from its MLflow run."""

import json
import tempfile
from pathlib import Path

import numpy as np

from cgpi_ray.algorithms.networks.choice import Network, configured, is_users, require_unedited, users_network
from cgpi_ray.errors import UsageError
from cgpi_ray.evaluation.agent import Agent
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.study.files import unpack
from cgpi_ray.tracking.connection import Address
from cgpi_ray.tracking.nodes import AGENT_FOLDER


def load_agent(run_id: str, network: Network | str | None = None, *, pin: bool = False) -> Agent:
    """`run_id` is that of a `seed=N` run. The study folder is not needed, but a network of the user's own is.

    With `pin`, that network is taken to compute the same as the stored one, however it has been edited.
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
        kind, settings, code = run["network"], Hyperparameters(**run["hyperparameters"]), users_network(network)
        if is_users(kind) and not code:
            raise UsageError(f"run {run_id} has the network {kind['name']}; give it as load_agent(run_id, network=...)")
        if not pin:
            require_unedited(kind, code, "add pin=True")
        paths = sorted(folder.glob("weights-*"), key=lambda path: int(path.stem.removeprefix("weights-")))
        *earlier, weights = (unpack(path.read_bytes()) for path in paths)
    return Agent(weights, np.array(run["sources"]), settings, configured(kind, code, settings), earlier)
