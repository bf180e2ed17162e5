"""Hosts on one machine: network namespaces on a bridge, or else this machine's own loopback."""

import contextlib
import os
import signal
import socket
import subprocess


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True, capture_output=True)


class Namespace:
    interface = "eth0"

    def __init__(self, switch, number, undo):
        self.name, self.address = f"{switch}-{number}", f"10.74.11.{number}"
        self.prefix = ["ip", "netns", "exec", self.name]
        self.port = f"-n {switch} link set port{number}"
        ip(f"netns add {self.name}")
        undo.callback(ip, f"netns delete {self.name}")
        ip(f"-n {switch} link add port{number} type veth peer eth0 netns {self.name}")
        ip(f"{self.port} master switch up")
        ip(f"-n {self.name} address add {self.address}/24 dev eth0")
        for interface in ["lo", "eth0"]:
            ip(f"-n {self.name} link set {interface} up")

    def free_port(self):
        return 7411

    def connect(self, _daemon, connected):
        """Without it, packets vanish and nobody is told."""
        ip(f"{self.port} {'master switch' if connected else 'nomaster'}")


class Loopback:
    interface, address, prefix = "lo", "127.0.0.1", ()

    def free_port(self):
        with socket.create_server((self.address, 0)) as listener:
            return listener.getsockname()[1]

    def connect(self, daemon, connected):
        """Freezing is as near as it gets."""
        daemon.send(signal.SIGCONT if connected else signal.SIGSTOP)


@contextlib.contextmanager
def hosts(count):
    switch = f"cf{os.getpid()}"
    with contextlib.ExitStack() as undo:
        try:
            ip(f"netns add {switch}")
            undo.callback(ip, f"netns delete {switch}")
            ip(f"-n {switch} link add switch up type bridge")
            made = [Namespace(switch, number + 1, undo) for number in range(count)]
        except subprocess.CalledProcessError as error:
            print("On loopback, for want of network namespaces:", error.stderr.decode())
            made = [Loopback()] * count
        yield made
