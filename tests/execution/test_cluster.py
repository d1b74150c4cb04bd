"""The real `ray up` and `ray down`, on a lab of three machines. The tests of the lab build on each other."""

import json
import re
import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from guides import ideas_script
from inline import run_inline
from machines import BRIDGE, HOME, Machine, sh
from scripts import ROOT, TIMEOUT, checkpoints, mlflow_runs, run, stored_steps, wait_until, work_of, write_script
from toys import Walk

from cgpi_ray import Study

pytestmark = pytest.mark.cluster
CPU_YAML = ROOT / "cluster/cpu.yaml"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    assert list(psutil.net_if_addrs()) == ["lo"], "run this through `make test-cluster`, as root"
    disks = tmp_path_factory.mktemp("lab")
    sh(f"ssh-keygen -q -t ed25519 -N '' -f {disks}/key; ip link add name {BRIDGE} type bridge; ip link set {BRIDGE} up")
    head, *workers = (Machine(number, disks, sees_checkout=number == 1) for number in (1, 2, 3))
    config = CPU_YAML.read_text()
    for old, new in {
        "head_ip: 127.0.0.1": f"head_ip: {head.ip}",
        "worker_ips: []": f"worker_ips: {[worker.ip for worker in workers]}",
        'ssh_user: ""': "ssh_user: root",
        "# ssh_private_key: ~/.ssh/cgpi": "ssh_private_key: ~/.ssh/key",
        # Three machines share this one's cores.
        "--node-ip-address=": "--num-cpus=1 --node-ip-address=",
    }.items():
        assert old in config
        config = config.replace(old, new)
    (head.home / "lab.yaml").write_text(config)
    yield SimpleNamespace(head=head, workers=workers, disks=disks)
    for machine in (head, *workers):
        machine.pull_the_plug()


def ray_up(lab, expected):
    lab.head.run(f"cd {ROOT}; ray up -y ~/lab.yaml")
    wait_until(
        lambda: (
            sum(
                any("raylet" in line for line in worker.processes())
                for worker in lab.workers
                if worker.power.poll() is None
            )
            == expected
        ),
        600,
    )
    wait_until(lambda: f"{expected + 1} of 3 expected nodes" in lab.head.run("cgpi doctor || true"))


def stage(machine, folder, monkeypatch, env="Walk", **fields):
    (machine.home / folder).mkdir()
    monkeypatch.chdir(machine.home / folder)
    write_script(env, **fields)


def finish(sweep):
    out = sweep.communicate(timeout=2 * TIMEOUT)[0]
    assert sweep.returncode == 0, out
    return out


def assert_whole(runs, **fields):
    scores = re.sub(rb"(?m)^\w+Walk", b"Walk", Path("study/scores.csv").read_bytes())
    assert scores == run_inline(env=Walk, out="inline", **fields).files["scores.csv"]
    assert [each.info.status for each in mlflow_runs()[1]] == ["FINISHED"] * runs


def test_the_unedited_file_makes_a_head_on_loopback_and_spares_another_ray(lab, monkeypatch):
    head = lab.head
    stage(head, "single", monkeypatch)
    other = head.start(
        "python -c 'import sys, ray\nfrom cgpi_ray.execution.cluster.session import ray_session\n"
        "with ray_session(None, 1):\n"
        "  print(flush=True); sys.stdin.read(); print(ray.get(ray.remote(lambda: 7).remote()))'",
        stdin=subprocess.PIPE,
    )
    other.stdout.readline()
    for _ in range(2):
        head.run(f"ray up -y {CPU_YAML}")
    assert "Running on the Ray cluster at 127.0.0.1:6379" in head.run("cd single; python sweep.py")
    assert "1 of 1 expected nodes" in head.run("cgpi doctor")
    listening = {line.split()[3].rpartition(":")[0] for line in head.run("ss -Hltn '( not sport = :22 )'").splitlines()}
    assert listening <= {"127.0.0.1", "[::ffff:127.0.0.1]", "[::1]"}
    head.run(f"ray down -y {CPU_YAML}")
    assert other.communicate()[0] == "7\n"
    wait_until(lambda: not head.processes(), 10)
    assert_whole(10)


def test_the_single_machine_cluster_sends_nothing_out(lab):
    cycle = f"ray up -y {CPU_YAML} && sleep 20 && ray down -y {CPU_YAML}"
    out = lab.head.run(f"unshare --net python {ROOT}/tests/support/watch_network.py bash -c '{cycle}'")
    seen = json.loads(out.splitlines()[-1])
    assert (seen["status"], seen["sent"]) == (0, [])
    assert set(seen["listening"]) <= {"127.0.0.1", "::1"}


@pytest.mark.usefixtures("own_ray")
def test_a_sweep_uses_all_three_machines_with_the_code_as_it_was_at_launch(lab, monkeypatch, tmp_path):
    ray_up(lab, 2)
    assert lab.head.run("cgpi doctor").count("same versions") == 3
    assert "AuthenticationError" in lab.head.run("RAY_AUTH_TOKEN=wrong python -c 'import ray; ray.init()'", status=1)
    fields = {"steps": 100_000, "seeds": 1}
    stage(lab.head, "three", monkeypatch, "LoggedWalk", files=["pay.txt"], **fields)
    Path("pay.txt").write_text("1")
    sweep = lab.head.start("cd three; python sweep.py")
    sweep.stdout.readline()
    Path("toys.py").write_text("raise ImportError('edited after the launch')")
    assert f"Ray cluster at {lab.head.ip}:6379" in finish(sweep)
    assert all((machine.home / "episodes").exists() for machine in (lab.head, *lab.workers))
    assert not [path for worker in lab.workers for path in worker.disk.rglob("checkpoint-*.safetensors")]

    on_cluster = Path("study/scores.csv").read_bytes()
    monkeypatch.chdir(tmp_path)
    write_script("LoggedWalk", **fields)
    Path("pay.txt").write_text("1")
    run("--cpus", "1")
    assert Path("study/scores.csv").read_bytes() == on_cluster


def test_code_in_the_script_itself_runs_on_the_workers(lab, monkeypatch):
    stage(lab.head, "own", monkeypatch)
    Path("sweep.py").write_text((ROOT / "tests/support/own_script.py").read_text())
    for worker in lab.workers:
        (worker.home / "episodes").unlink()
    assert "<b>=50% share=0.5" in finish(
        lab.head.start("cd own; python sweep.py --steps=3000 --tuning-seeds=3 --samples=2")
    )
    assert all((worker.home / "episodes").exists() for worker in lab.workers)


def test_the_algorithms_of_a_users_script_run_on_the_workers(lab, monkeypatch, tmp_path):
    stage(lab.head, "ideas", monkeypatch)
    signed = "USFA):\n    def diagnostics(self): return {'machine': int(socket.gethostname()[-1])}\n"
    Path("sweep.py").write_text("import socket\n" + ideas_script(steps=3000, seeds=2).replace("USFA):\n", signed))
    finish(lab.head.start("cd ideas; python sweep.py"))
    on_cluster = Study("study")
    assert on_cluster.curves["machine"].max() > 1, "a worker trained some"

    monkeypatch.chdir(tmp_path)
    Path("sweep.py").write_text(ideas_script(steps=3000, seeds=2))
    here = run_inline(**vars(runpy.run_path("sweep.py")["sweep"]))
    assert here.files["scores.csv"] == (on_cluster.path / "scores.csv").read_bytes()


def test_a_missing_resource_is_named(lab, monkeypatch):
    stage(lab.head, "gpu", monkeypatch, resources={"GPU": 1})
    assert "needs GPU=1, CPU=1 and no node has that" in lab.head.run("cd gpu; python sweep.py", status=1)


def test_the_head_dies_and_comes_back_and_then_a_worker_dies_for_good(lab, monkeypatch):
    fields = {"steps": 70_000, "seeds": 1, "tuning_seeds": 4}
    stage(lab.head, "faults", monkeypatch, "LoggedWalk", checkpoint_seconds=0, files=["pay.txt"], **fields)
    Path("pay.txt").write_text("1")
    sweep = lab.head.start("cd faults; python sweep.py")
    wait_until(lambda: len(checkpoints()) >= 3)
    lab.head.pull_the_plug()
    sweep.communicate()
    stored = stored_steps()

    lab.head.boot()
    ray_up(lab, 2)
    for worker in lab.workers:
        (worker.home / "episodes").unlink()
    sweep = lab.head.start("cd faults; python sweep.py")
    wait_until(lambda: any((worker.home / "episodes").exists() for worker in lab.workers))
    lab.workers.sort(key=lambda worker: not (worker.home / "episodes").exists())
    victim = lab.workers[0]
    victim.pull_the_plug()
    assert work_of(finish(sweep)) == 9 * 70_000 - stored, "nothing that was reported is trained again"
    assert_whole(12, **fields)
    assert f"{victim.ip} has not joined" in lab.head.run("cgpi doctor", status=1)


def test_ray_down_leaves_nothing(lab):
    assert lab.workers[1].processes()
    out = lab.head.run(f"cd {ROOT}; ray down -y ~/lab.yaml")
    assert f"Could not stop Ray on {lab.workers[0].ip}" in out
    assert (lab.head.processes(), lab.workers[1].processes()) == ([], [])
    assert "none is running here" in lab.head.run(f"cd {HOME}; cgpi doctor")


def test_a_sweep_submitted_from_a_laptop_outlives_it(lab, monkeypatch):
    """The steps of docs/cluster.md, with a head that has never seen the repository."""
    head, laptop = lab.workers[1], Machine(4, lab.disks, sees_checkout=True)
    config = (lab.head.home / "lab.yaml").read_text().replace(f"head_ip: {lab.head.ip}", f"head_ip: {head.ip}")
    (laptop.home / "lab.yaml").write_text(re.sub(r"worker_ips: \[.*", "worker_ips: []", config))
    stage(laptop, "project", monkeypatch, steps=20_000)
    try:
        laptop.run(f"cd {ROOT}; ray up -y ~/lab.yaml")
        laptop.run(f"ssh -i ~/.ssh/key -o StrictHostKeyChecking=no -f -N -L 8265:localhost:8265 root@{head.ip}")
        laptop.run(
            "cd project; ray job submit --address http://localhost:8265 --working-dir . --no-wait -- python sweep.py"
        )
        laptop.pull_the_plug()
        wait_until((head.home / "cgpi-ray/study/latest.json").exists)

        laptop.boot()
        wait_until(lambda: "Not running" in laptop.run(f"cd {ROOT}; ray exec ~/lab.yaml 'cgpi status cgpi-ray/study'"))
        laptop.run(
            f"cd {ROOT}; ray exec ~/lab.yaml 'cgpi export cgpi-ray/study done'; ray rsync-down ~/lab.yaml done/ ~/done"
        )
        laptop.run(f"cd {ROOT}; ray down -y ~/lab.yaml")
    finally:
        laptop.pull_the_plug()
    assert not head.processes()
    monkeypatch.chdir(head.home / "cgpi-ray")
    assert (laptop.home / "done/scores.csv").read_bytes() == Path("study/scores.csv").read_bytes()
    assert_whole(10, steps=20_000)
