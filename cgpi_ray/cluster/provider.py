"""Ray's on-premises provider, adapted so that this machine needs no sshd and `ray down` stops exactly this cluster."""

import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click

from cgpi_ray.cluster.node import CLUSTER_NAME
from cgpi_ray.execution.cluster.ray_internals import (
    LocalNodeProvider,
    RsyncMirrorMixin,
    SSHCommandRunner,
    cli_logger,
    prepare_local,
)
from cgpi_ray.settings.address import LOOPBACK_ONLY, is_loopback, is_this_machine

# `ray up` reads these after it has loaded this module. Its default autoscaler leaves on-premises workers unstarted.
os.environ.setdefault("RAY_UP_enable_autoscaler_v2", "0")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

_STOP = "python -m cgpi_ray.cluster.node stop"
_STOP_SECONDS = 10


class OnPremisesProvider(LocalNodeProvider):
    """The node provider that cluster/cpu.yaml and cluster/gpu.yaml name."""

    @staticmethod
    def bootstrap_config(cluster_config: dict[str, Any]) -> dict[str, Any]:
        # Ray prepares a config as on-premises only if its type is "local".
        filled_in = ("available_node_types", "head_node", "worker_nodes", "max_workers")
        config, _ = prepare_local({key: value for key, value in cluster_config.items() if key not in filled_in})
        provider, head_is_here = config["provider"], is_this_machine(config["provider"]["head_ip"])
        if provider["worker_ips"] and is_loopback(provider["head_ip"]):
            raise click.ClickException("set head_ip to an address of the head that the workers can reach")
        if head_is_here:
            config["head_setup_commands"] = []
        if head_is_here and not provider["worker_ips"]:
            config["file_mounts"] = {}
        elif not config["auth"].get("ssh_user"):
            raise click.ClickException("set ssh_user to the account that the other machines are reached with")
        elif missing := [path for path in config["file_mounts"].values() if not Path(path).expanduser().exists()]:
            raise click.ClickException(f"file_mounts needs {missing[0]}: run this from the repository's root")
        provider["auth"] = config["auth"]
        return config

    def prepare_for_head_node(self, cluster_config: dict[str, Any]) -> dict[str, Any]:
        cluster_config["provider"]["auth"] = cluster_config["auth"]
        return cluster_config

    def get_command_runner(
        self,
        log_prefix: str,
        node_id: str,
        auth_config: dict[str, Any],
        cluster_name: str,
        process_runner: Any,
        use_internal_ip: bool,
        docker_config: Any = None,
    ) -> SSHCommandRunner:
        runner = _ThisMachine if is_this_machine(node_id) else _OtherMachine
        return runner(log_prefix, node_id, self, auth_config, cluster_name, process_runner, use_internal_ip)

    def nodes_for_teardown(self, tag_filters: dict[str, str]) -> list[str]:
        """Lists the nodes to stop, even those that Ray's state file calls stopped: the head may have restarted them."""
        stopped = vars(self).setdefault("_stopped", set())
        nodes = self.state.get().items()
        return [node for node, info in nodes if tag_filters.items() <= info["tags"].items() and node not in stopped]

    def terminate_nodes(self, node_ids: list[str]) -> None:
        with ThreadPoolExecutor(32) as threads:
            list(threads.map(self._stop, node_ids))
        vars(self).setdefault("_stopped", set()).update(node_ids)
        super().terminate_nodes(node_ids)

    def _stop(self, node: str) -> None:
        runner = self.get_command_runner("", node, self.provider_config["auth"], self.cluster_name, subprocess, False)
        try:
            runner.run(_STOP, timeout=_STOP_SECONDS, with_output=True)
        except click.ClickException:
            cli_logger.warning("Could not stop Ray on {}. If it runs there, it ends soon after losing its head.", node)


class _OtherMachine(RsyncMirrorMixin, SSHCommandRunner):
    """Runs commands over ssh in the cluster's own environment, whatever the login PATH is."""

    python_folder = "~/.cgpi-ray/venv/bin"

    def prepared(self, command: str) -> str:
        variables = {
            CLUSTER_NAME: self.cluster_name,
            "CGPI_NODE_IP": self.provider.internal_ip(self.node_id),
            "CGPI_PYTHON": "python{}.{}".format(*sys.version_info),
            "RAY_enable_autoscaler_v2": "0",
        } | (LOOPBACK_ONLY if is_loopback(self.node_id) else {})
        exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        # `ray down` always sends a plain `ray stop`.
        return f'export {exports} PATH={self.python_folder}:"$PATH"; {_STOP if command == "ray stop" else command}'

    def run(self, cmd: str | None = None, **options: Any) -> Any:  # type: ignore[override]
        return super().run(cmd and self.prepared(cmd), **options)

    def run_rsync_up(self, source: str, target: str, options: dict[str, Any] | None = None) -> None:
        # A module that was deleted here must go there too. Users' own transfers never delete.
        super().run_rsync_up(source, target, (options or {}) | {"mirror": _is_ours(target)})


class _ThisMachine(_OtherMachine):
    """Runs commands and copies files on this machine, without ssh."""

    python_folder = shlex.quote(str(Path(sys.executable).parent))

    def run(self, cmd: str | None = None, **options: Any) -> Any:  # type: ignore[override]
        if not cmd:
            raise click.ClickException("the head is this machine, so there is nothing to forward or attach to")
        variables = os.environ | {
            name: str(value) for name, value in (options.get("environment_variables") or {}).items()
        }
        output = subprocess.PIPE if options.get("with_output") else None
        # In a session of its own, the cluster outlives this terminal.
        done = subprocess.run(["bash", "-c", self.prepared(cmd)], env=variables, stdout=output, start_new_session=True)
        if done.returncode:
            raise click.ClickException(f"command failed: {cmd}")
        return done.stdout

    def run_rsync_up(self, source: str, target: str, options: dict[str, Any] | None = None) -> None:
        origin, copy = Path(source).expanduser(), Path(target).expanduser()
        if copy.exists() and copy.samefile(origin):
            return
        if origin.is_dir():
            if _is_ours(target):
                shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(origin, copy, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
        else:
            shutil.copy(origin, copy)

    run_rsync_down = run_rsync_up


def _is_ours(target: str) -> bool:
    return target.startswith("~/.cgpi-ray/source/")
