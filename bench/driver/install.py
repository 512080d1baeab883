"""Installs the peers in the build directory, and builds the command line of each worker."""

import hashlib
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .model import BenchError, Runtime
from .process import Command, run_command

SOURCES = Path(__file__).resolve().parent.parent / "workers"
MIN_PYTHON_VERSION = (3, 15)
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
JAVAC_OPTIONS = ("--release", "25", "-Xlint:all,-path", "-Werror")
SINGLE_JVM_OPTIONS = ("-XX:+UseParallelGC",)
# Several JVMs on a few cores need minutes to finish C2 compilation, and are slow until then.
# With C1 only, they reach a steady state in seconds and score higher on the contended rows.
MULTI_JVM_OPTIONS = (
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:CompileThresholdScaling=0.1",
)


def _install_go(directory: Path) -> None:
    run_command("go", "build", "-o", "worker", ".", cwd=directory)


def _install_java(directory: Path) -> None:
    run_command("mvn", "-q", "-B", COPY_DEPENDENCIES, "-DoutputDirectory=lib", cwd=directory)
    run_command("javac", *JAVAC_OPTIONS, "-cp", "lib/*", *directory.glob("*.java"), cwd=directory)


def _install_node(directory: Path) -> None:
    run_command(
        "npm", "install", "--ignore-scripts", "--no-audit", "--engine-strict", cwd=directory
    )


def _install_python(directory: Path) -> None:
    if sys.version_info[:2] < MIN_PYTHON_VERSION:
        raise BenchError(f"the Python peers require Python 3.15, not {sys.version.split()[0]}")
    run_command(sys.executable, "-m", "venv", "venv", cwd=directory)
    run_command(directory / "venv/bin/pip", "install", "-r", "requirements.txt", cwd=directory)


INSTALLERS: dict[Runtime, Callable[[Path], None]] = {
    "go": _install_go,
    "java": _install_java,
    "node": _install_node,
    "python": _install_python,
}


@dataclass(frozen=True)
class Build:
    """The programs that contain or link one build of nxlock."""

    command: Path
    worker: Path


class Programs:
    """The programs in one build directory. The interop tests pass their own `sources`."""

    def __init__(self, build: Path, sources: Path = SOURCES, directory: str = "bench") -> None:
        self.nxlock = build / "cli/nxlock"
        self.sources = sources
        self.directory = build / directory
        self.python_package = build / "python/package"
        self.proxy = build / "bench/delay_proxy"
        self.builds = {"": Build(self.nxlock, self.directory / "bench_worker")}  # by Peer.build

    def install(self, runtime: Runtime) -> None:
        """Installs the runtime's worker and peers, unless its sources are unchanged."""
        if runtime not in INSTALLERS:
            return
        sources = sorted(path for path in (self.sources / runtime).iterdir() if path.is_file())
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        directory = self.directory / runtime
        stamp_file = directory / f"installed-{digest}"
        if stamp_file.exists():
            return
        print(f"Installing the {runtime} peers in {directory}", file=sys.stderr)
        shutil.rmtree(directory, ignore_errors=True)
        shutil.copytree(self.sources / runtime, directory)
        try:
            INSTALLERS[runtime](directory)
        except BenchError as error:
            raise BenchError(f"{error}\nbench/README.md lists the required toolchains.") from error
        stamp_file.touch()

    def install_conda_program(self, name: str) -> Path:
        """Returns the executable of conda-forge's package `name`, and installs it if necessary."""
        prefix = self.directory / "conda" / name
        executable = prefix / "bin" / name
        if not executable.exists():
            if not shutil.which("micromamba"):
                raise BenchError(f"{name} comes from conda-forge, but micromamba is not on PATH")
            print(f"Installing {name} in {prefix}", file=sys.stderr)
            run_command("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", name)
        return executable

    def get_java_command(self, *arguments: str | Path) -> Command:
        directory = self.directory / "java"
        return ["java", "-Xmx1g", "-cp", f"{directory}:{directory}/lib/*", *arguments]

    def get_worker_command(
        self, runtime: Runtime, *, single_process: bool = True, build: str = ""
    ) -> Command:
        directory = self.directory / runtime
        commands: dict[Runtime, Command] = {
            "c": [self.builds[build].worker],
            "cpp": [self.directory / "bench_worker_cpp"],
            "go": [directory / "worker"],
            "java": self.get_java_command(
                *(SINGLE_JVM_OPTIONS if single_process else MULTI_JVM_OPTIONS), "Worker"
            ),
            "node": ["node", directory / "worker.mjs"],
            "python": [
                "env",
                f"PYTHONPATH={self.python_package}",
                directory / "venv/bin/python",
                directory / "worker.py",
            ],
        }
        return commands[runtime]
