"""Temporary servers on loopback. Each deployment has a delay proxy in front of it."""

import re
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .install import SINGLE_JVM_OPTIONS, Programs
from .model import BenchError, Network, Topology
from .process import ChildProcess, Command, run_command
from .server_setup import ServerSetup

HOST = "127.0.0.1"
PROXY_DELAY_US = 1000
START_TIMEOUT_S = 60
CLUSTER_SLOTS = 16384


def run_redis_cli(port: int, *arguments: str | int) -> str:
    return run_command("redis-cli", "-h", HOST, "-p", str(port), *map(str, arguments))


def _wait_until(condition: Callable[[], bool], description: str) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"timed out after {START_TIMEOUT_S} s waiting for {description}")
        time.sleep(0.02)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Server:
    def __init__(self, command: Command, port: int) -> None:
        self.port = port
        self._command = command
        self.process = ChildProcess(command)

    def wait_until_listening(self) -> None:
        _wait_until(lambda: _is_listening(self.port), f"{self.process.name} to listen")

    def restart(self) -> None:
        """Kills the server, which loses its data, and starts it on the same port."""
        self.stop()
        self.process = ChildProcess(self._command)
        self.wait_until_listening()

    def stop(self) -> None:
        self.process.stop()


@dataclass(frozen=True)
class Deployment:
    """The servers behind one URL."""

    servers: list[Server]
    proxy: ChildProcess
    urls: dict[Network, str]

    def get_cpu_ns(self) -> int:
        return sum(server.process.get_cpu_ns() for server in self.servers)

    def get_proxy_request_count(self) -> int:
        self.proxy.send_line("")
        return int(self.proxy.receive_line())

    def populate_keys(self, key_count: int) -> None:
        """Distributes `key_count` keys that are not locks over the servers. Idempotent."""
        for server in self.servers:
            reply = run_redis_cli(server.port, "DEBUG", "POPULATE", key_count // len(self.servers))
            if reply.strip() != "OK":
                raise BenchError(f"DEBUG POPULATE failed: {reply}")

    def reset_statistics(self) -> None:
        for server in self.servers:
            run_redis_cli(server.port, "CONFIG", "RESETSTAT")

    def get_longest_script_ms(self) -> float:
        """Since reset_statistics(). The server's histogram has 1% precision and ends at 1 s."""
        info = "".join(
            run_redis_cli(server.port, "INFO", "latencystats") for server in self.servers
        )
        durations_us = re.findall(r"_usec_(?:eval|fcall)\w*:p100=([\d.]+)", info)
        return max(map(float, durations_us), default=0) / 1000

    def get_used_memory(self) -> int:
        info = run_redis_cli(self.servers[0].port, "INFO", "memory")
        return int(info.partition("used_memory:")[2].split()[0])


class Launcher:
    """Starts deployments. Closing `cleanup` stops them."""

    def __init__(
        self,
        programs: Programs,
        temp_directory: Path,
        cleanup: ExitStack,
        setup: ServerSetup | None = None,
    ) -> None:
        self._setup = setup or ServerSetup()
        self._programs = programs
        self._temp_directory = temp_directory
        self._cleanup = cleanup

    def start_deployment(self, topology: Topology) -> Deployment:
        match topology:
            case "single":
                return self._create_deployment("redis://{}", [self._start_redis()])
            case "quorum":
                return self._create_deployment(
                    "redis-quorum://{}", [self._start_redis() for _ in range(5)]
                )
            case "tls":
                return self._start_tls()
            case "cluster":
                return self._start_cluster()
            case "zookeeper":
                return self._create_deployment("zookeeper://{}", [self._start_zookeeper()])
            case "etcd":
                return self._create_deployment("etcd://{}", [self._start_etcd()])

    def _start_process(self, command: Command) -> ChildProcess:
        process = ChildProcess(command)
        self._cleanup.callback(process.stop)
        return process

    def _reserve_port(self) -> int:
        """Binds a port without listening, so that only an explicit bind can reuse it."""
        reservation = self._cleanup.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((HOST, 0))
        return int(reservation.getsockname()[1])

    def _start_server(self, port: int, command: Command) -> Server:
        server = Server(command, port)
        self._cleanup.callback(server.stop)
        server.wait_until_listening()
        return server

    def _start_redis(self, *options: str | Path, port_option: str = "--port") -> Server:
        port = self._reserve_port()
        directory = self._temp_directory / f"redis-{port}"
        directory.mkdir()
        base_options = ["--save", "", "--dir", str(directory), "--logfile", "log"]
        return self._start_server(
            port,
            [
                self._setup.executable,
                *("--bind", HOST, port_option, str(port), *base_options),
                *("--enable-debug-command", "local", "--latency-tracking-info-percentiles", "100"),
                *self._setup.list_options(),
                *options,
            ],
        )

    def _create_deployment(
        self, url: str, servers: list[Server], url_server_count: int | None = None
    ) -> Deployment:
        """The URL lists the first `url_server_count` servers, by default all."""
        ports = [str(server.port) for server in servers[:url_server_count]]
        proxy = self._start_process([self._programs.proxy, str(PROXY_DELAY_US), *ports])
        routes: dict[Network, list[str]] = {
            "loopback": ports,
            "rtt1ms": proxy.receive_line().split(),
        }
        urls = {
            network: url.replace("{}", ",".join(f"{HOST}:{port}" for port in route))
            for network, route in routes.items()
        }
        return Deployment(servers, proxy, urls)

    def _start_tls(self) -> Deployment:
        certificate, key = self._temp_directory / "server.crt", self._temp_directory / "server.key"
        request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=bench -addext"
        run_command(
            "openssl",
            *request.split(),
            f"subjectAltName=IP:{HOST}",
            "-keyout",
            key,
            "-out",
            certificate,
        )
        server = self._start_redis(
            *("--port", "0", "--tls-auth-clients", "no"),
            *("--tls-cert-file", certificate, "--tls-key-file", key),
            port_option="--tls-port",
        )
        return self._create_deployment(f"rediss://{{}}?cacert={certificate}", [server])

    def _start_cluster(self) -> Deployment:
        """For loopback only: the nodes announce their own ports, not the proxy's."""
        bus_ports = [self._reserve_port() for _ in range(3)]
        nodes = [
            self._start_redis("--cluster-enabled", "yes", "--cluster-port", str(bus_port))
            for bus_port in bus_ports
        ]
        for index, node in enumerate(nodes):
            first, end = (CLUSTER_SLOTS * i // len(nodes) for i in (index, index + 1))
            run_redis_cli(node.port, "CLUSTER", "ADDSLOTSRANGE", first, end - 1)
            run_redis_cli(node.port, "CLUSTER", "MEET", HOST, nodes[0].port, bus_ports[0])
        _wait_until(
            lambda: all(
                "state:ok" in run_redis_cli(node.port, "CLUSTER", "INFO") for node in nodes
            ),
            "the cluster to form",
        )
        return self._create_deployment("redis://{}", nodes, url_server_count=1)

    def _start_etcd(self) -> Server:
        """One member without fsync, like the Redis servers."""
        port = self._reserve_port()
        client_url, peer_url = f"http://{HOST}:{port}", f"http://{HOST}:{self._reserve_port()}"
        return self._start_server(
            port,
            [
                self._programs.install_conda_program("etcd"),
                *("--data-dir", self._temp_directory / "etcd", "--unsafe-no-fsync"),
                *("--listen-client-urls", client_url, "--advertise-client-urls", client_url),
                *("--listen-peer-urls", peer_url, "--initial-advertise-peer-urls", peer_url),
                *("--initial-cluster", f"default={peer_url}"),
                *("--logger", "zap", "--log-outputs", self._temp_directory / "etcd.log"),
            ],
        )

    def _start_zookeeper(self) -> Server:
        """Standalone and without fsync, like the Redis servers."""
        port = self._reserve_port()
        config = self._temp_directory / "zoo.cfg"
        config.write_text(
            f"clientPortAddress={HOST}\nclientPort={port}\ndataDir={self._temp_directory}/zookeeper\n"
            "tickTime=2000\nforceSync=no\nadmin.enableServer=false\n"
        )
        main_class = "org.apache.zookeeper.server.ZooKeeperServerMain"
        return self._start_server(
            port, self._programs.get_java_command(*SINGLE_JVM_OPTIONS, main_class, config)
        )
