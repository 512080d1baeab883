import subprocess
import sys
import textwrap

import pytest
from nxlock.testing import wait_until


@pytest.fixture
def client(nxlock_client):
    return nxlock_client


@pytest.fixture
def wait_for_waiters(client):
    def wait(name, count):
        wait_until(lambda: client.inspect(name).waiter_count == count, f"{count} waiters")

    return wait


@pytest.fixture
def start_process(nxlock_server):
    """Starts a command with pipes. $NXLOCK_URL refers to the test's server."""
    processes = []

    def start(*command):
        pipe = subprocess.PIPE
        processes.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def start_script(start_process):
    def start(source):
        preamble = "import os, signal, sys, threading, nxlock\nclient = nxlock.Client()\n"
        return start_process(sys.executable, "-uc", preamble + textwrap.dedent(source))

    return start
