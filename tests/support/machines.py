"""A lab of test machines, each with its own network, processes, home and /tmp, on a bridge that leads nowhere."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
from scripts import ROOT, TIMEOUT, wait_until

BRIDGE, HOME = "lab", "/tmp/home"


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True)


class Machine:
    """`sees_checkout=False` hides the repository and its environment, as on a machine that has only Python."""

    def __init__(self, number, disks, *, sees_checkout):
        self.name, self.ip, self.sees_checkout = f"machine{number}", f"10.88.0.{number}", sees_checkout
        self.disk, self.home = disks / self.name, disks / self.name / "home"
        (self.home / ".ssh").mkdir(parents=True)
        (self.disk / "wheels").mkdir()
        self.disk.chmod(0o1777)
        for name in ("key", "key.pub"):
            shutil.copy(disks / name, self.home / ".ssh")
        (self.disk / "passwd").write_text(f"root:x:0:0::{HOME}:/bin/bash\nsshd:x:99:65534::/run/sshd:/bin/false\n")
        (self.disk / "hosts").write_text(f"127.0.0.1 localhost\n{self.ip} {self.name}\n")
        (self.home / ".bashrc").touch()
        # Python is on the login PATH, and Ray is not.
        (self.home / ".profile").write_text(
            f"export PATH={sys.base_prefix}/bin:$PATH PIP_NO_INDEX=1 PIP_FIND_LINKS=/tmp/wheels PIP_NO_COMPILE=0\n"
        )
        self.boot()

    def boot(self):
        ready = self.disk / "sshd.pid"
        ready.unlink(missing_ok=True)
        hide = "" if self.sees_checkout else f"mount -t tmpfs none {sys.prefix}; mount -t tmpfs none {ROOT}"
        script = f"""
            hostname {self.name}
            mount --bind {os.environ["WHEELS"]} {self.disk}/wheels
            mount --bind {self.disk}/passwd /etc/passwd
            mount --bind {self.disk}/hosts /etc/hosts
            mount -t tmpfs none /run; mkdir /run/sshd /run/checkout
            mount -t tmpfs -o size=12g none /dev/shm
            mount --rbind {ROOT} /run/checkout
            mount --rbind {self.disk} /tmp
            mkdir -p {ROOT}; mount --rbind /run/checkout {ROOT}; umount -l /run/checkout
            {hide}
            ip link set lo up
            cd /
            /usr/sbin/sshd -D -f /dev/null -h {HOME}/.ssh/key -o PidFile=/tmp/sshd.pid -o StrictModes=no \\
                -o AuthorizedKeysFile={HOME}/.ssh/key.pub -o UsePAM=no -o PasswordAuthentication=no
            true
        """
        namespaces = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
        self.power = subprocess.Popen([*namespaces, "sh", "-ec", script], env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
        wait_until(lambda: ready.exists() or self.power.poll() is not None)
        self.init = psutil.Process(self.power.pid).children()[0]
        sh(f"ip link add name {self.name} type veth peer name eth0 netns {self.init.pid}")
        sh(f"ip link set {self.name} master {BRIDGE} up")
        self.run(f"ip link set eth0 address 02:00:00:00:00:0{self.ip[-1]} up; ip address add {self.ip}/24 dev eth0")

    def start(self, command, **options):
        path = f"{Path(sys.executable).parent}:" * self.sees_checkout + "/usr/sbin:/usr/bin:/sbin:/bin"
        enter = ["nsenter", "--target", str(self.init.pid), "--net", "--mount", "--uts", "--pid"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(
            [*enter, "bash", "-ec", f"cd; {command}"],
            env={"PATH": path, "HOME": HOME, "LANG": "C.UTF-8"},
            **pipes | options,
        )

    def run(self, command, status=0):
        # A file, since daemons that the command starts would hold a pipe open.
        with (self.disk / "output").open("w+") as output:
            returned = self.start(command, stdout=output).wait(TIMEOUT)
            output.seek(0)
            text = output.read()
        assert returned == status, text
        return text

    def processes(self):
        """The command lines of all that runs here, but for ssh."""
        lines = self.run("ps -e -o stat=,args=").splitlines()
        return [line for line in lines if not line.startswith("Z") and "ssh" not in line and "ps -e" not in line]

    def pull_the_plug(self):
        if self.power.poll() is None:
            sh(f"ip link delete {self.name}")
            self.init.kill()
            self.power.wait()
