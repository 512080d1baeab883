"""What `nxlock status` and `nxlock doctor` report about the epoch."""

import json
import os
import re
import subprocess

from support.deployments import wait_for_setup
from support.processes import Process
from support.scenario import run_in, run_scenarios


def run_nxlock(url, *arguments, expected_status=0):
    command = [os.environ["NXLOCK"], "--url", url, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == expected_status, result
    return result.stdout


def get_status(url):
    status = json.loads(run_nxlock(url, "status", "--json", "job"))
    return status["epoch_state"], status["restart_delay_ms"]


def run_doctor(url, expected_status=0):
    return json.loads(run_nxlock(url, "doctor", "--json", expected_status=expected_status))


def count_writes(scenario):
    return [
        re.search(rb"changes_since_last_save:\d+", server.execute("INFO", "persistence"))[0]
        for server in scenario.servers
    ]


@run_in("single", "sentinel", "cluster", "quorum", formats=["string"], restart_wait_ms=60_000)
def test_status_shows_restart_delay_without_writing(scenario):
    url = scenario.build_url()
    write_counts = count_writes(scenario)
    state, full_delay_ms = get_status(url)
    assert state == "not_started" and full_delay_ms >= 60_000, (state, full_delay_ms)
    assert re.search("restart delay .* next", run_nxlock(url, "status", "job"))
    assert count_writes(scenario) == write_counts

    command = [os.environ["NXLOCK"], "--url", url, "run", "job", "true"]
    scenario.cleanup.callback(Process(command, scenario.directory / "run.log").kill)
    wait_for_setup(lambda: get_status(url)[0] == "delayed", "the restart delay")
    assert 0 < get_status(url)[1] < full_delay_ms
    assert re.search("restart delay .* left", run_nxlock(url, "status", "job"))


@run_in("single", "quorum", formats=["string"])
def test_status_reports_delay_of_majority(scenario):
    url = scenario.build_url()
    client = scenario.open_client()
    wait_for_setup(lambda: get_status(url) == ("granting", 0), "the end of the delay")
    assert "restart delay" not in run_nxlock(url, "status", "job")
    assert get_status(scenario.build_url(restart_wait=0)) == (None, None)
    client.process.suspend()
    for flushed_count, server in enumerate(scenario.servers, 1):
        server.execute("FLUSHALL")
        has_majority = flushed_count > len(scenario.servers) // 2
        assert get_status(url)[0] == ("not_started" if has_majority else "granting")


@run_in("single", "sentinel", "cluster", "quorum", users=["default"], formats=["string"])
def test_doctor_reports_epoch(scenario):
    url = scenario.build_url()
    scenario.open_client()
    servers = run_doctor(url)["servers"]
    for server in servers:
        assert server["epoch_state"] == "granting" and server["restart_delay_ms"] == 0, server
        assert server["verified"] == "flush restart promotion eviction_policy", server
        assert server["unverified"] == "", server
    text = run_nxlock(url, "doctor")
    assert all(re.search(rf"epoch +{server['epoch_id']}\b", text) for server in servers), text
    for server in scenario.deployment.list_primaries():
        server.execute("FLUSHALL")
    scenario.open_client()
    old_ids = {server["epoch_id"] for server in servers}
    assert not old_ids & {server["epoch_id"] for server in run_doctor(url)["servers"]}


@run_in("single", users=["app"])
def test_doctor_reports_unverified_checks_without_info(scenario):
    (server,) = run_doctor(scenario.build_url(), expected_status=1)["servers"]
    assert server["unverified"].endswith("promotion eviction_policy"), server
    text = run_nxlock(scenario.build_url(), "doctor", expected_status=1)
    assert re.search("unverified .*promotion", text), text


@run_in("single", "cluster", users=["default"], formats=["string"], other_wait_ms=[1500, 2500])
def test_doctor_reports_mismatched_restart_wait(scenario, other_wait_ms):
    url = scenario.build_url()
    scenario.open_client()
    assert not any("clients with restart_wait" in note for note in run_doctor(url)["notes"])
    scenario.open_client(scenario.build_url(restart_wait=f"{other_wait_ms}ms"))
    report = run_doctor(url)
    min_ms, max_ms = sorted([other_wait_ms, scenario.restart_wait_ms])
    for server in report["servers"]:
        assert (server["min_restart_wait_ms"], server["max_restart_wait_ms"]) == (min_ms, max_ms)
    assert any(f"from {min_ms} to {max_ms} ms" in note for note in report["notes"]), report


@run_in("single", users=["default"], formats=["string"])
def test_doctor_fails_if_two_primaries_could_reach_replica_count(scenario):
    for _ in range(2):
        scenario.start_replica(scenario.servers[0])
    run_doctor(scenario.build_url(replicas=1))
    scenario.start_replica(scenario.servers[0])
    exclusion = run_doctor(scenario.build_url(replicas=1), expected_status=1)["promises"][0]
    assert exclusion["verdict"] == "broken" and "replicas=2" in exclusion["reason"], exclusion
    run_doctor(scenario.build_url(replicas=2))


@run_in(
    "single",
    "cluster",
    users=["default"],
    formats=["string"],
    policy=["volatile-lru", "allkeys-lru"],
)
def test_doctor_accepts_eviction_policy_that_is_safe(scenario, policy):
    scenario.open_client()
    scenario.set_eviction_policy(policy)
    scenario.sleep(0.1)
    if scenario.topology == "cluster" and policy == "allkeys-lru":
        exclusion = run_doctor(scenario.build_url(), expected_status=64)["promises"][0]
        assert exclusion["verdict"] == "broken" and policy in exclusion["reason"], exclusion
    else:
        assert any("evicts" in note for note in run_doctor(scenario.build_url())["notes"])


if __name__ == "__main__":
    run_scenarios()
