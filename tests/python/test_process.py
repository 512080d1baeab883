"""Signals, fork and interpreter exit."""

import os
import signal

import nxlock
import pytest

# The main thread polls the sockets itself, unless another waiting thread already does.
with_and_without_polling_thread = pytest.mark.parametrize("has_thread", [False, True])


def create_thread_source(has_thread):
    return f"""
            def wait_for_lock():
                try:
                    client.acquire("busy")
                except nxlock.ClosedError:
                    pass

            if {has_thread}:
                other = nxlock.Client()
                lock = other.acquire("busy")
                threading.Thread(target=wait_for_lock, daemon=True).start()
                while not other.inspect("busy").waiter_count:
                    pass
    """


@with_and_without_polling_thread
def test_sigint_ends_a_wait_and_keeps_the_client(
    client, start_script, wait_for_waiters, has_thread
):
    with client.lock("a"):
        process = start_script(
            create_thread_source(has_thread)
            + """
            signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                client.acquire("a")
            except KeyboardInterrupt:
                print(client.try_acquire("b").is_held)
            input()
        """
        )
        wait_for_waiters("a", 1)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "True\n"
        wait_for_waiters("a", 0)
    client.acquire("a", 0).release()


@with_and_without_polling_thread
def test_handler_that_returns_keeps_the_queue_entry(
    client, start_script, wait_for_waiters, has_thread
):
    with client.lock("a"):
        process = start_script(
            create_thread_source(has_thread)
            + """
            signal.signal(signal.SIGUSR1, lambda *_: print(client.acquire("b", 5).release() or "handled"))
            with client.lock("a"):
                print("acquired")
        """
        )
        wait_for_waiters("a", 1)
        owner = client.inspect("a").waiters[0].owner
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "handled\n"
        assert client.inspect("a").waiters[0].owner == owner
    assert process.communicate() == ("acquired\n", "")


@with_and_without_polling_thread
def test_handler_can_close_the_client(client, start_script, wait_for_waiters, has_thread):
    with client.lock("a"):
        process = start_script(
            create_thread_source(has_thread)
            + """
            signal.signal(signal.SIGTERM, lambda *_: client.close())
            client.acquire("a")
        """
        )
        wait_for_waiters("a", 1)
        process.terminate()
        assert "ClosedError" in process.communicate()[1]


def test_signal_on_another_thread_ends_the_wait(client, start_script, wait_for_waiters):
    with client.lock("a"):
        process = start_script("""
            def interrupt_own_thread():
                input()
                signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

            signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
            threading.Thread(target=interrupt_own_thread).start()
            client.acquire("a")
        """)
        wait_for_waiters("a", 1)
        assert process.communicate("\n", timeout=30) == ("", "") and process.returncode == 3


def test_wait_starts_no_thread_and_is_one_acquire(client, start_script, wait_for_waiters):
    with client.lock("a"):
        process = start_script("""
            print(len(os.listdir("/proc/self/task")))
            client.acquire("a").release()
            print(client.counters.acquired, client.counters.busy)
        """)
        wait_for_waiters("a", 1)
        assert len(os.listdir(f"/proc/{process.pid}/task")) == int(process.stdout.readline())
    assert process.communicate() == ("1 0\n", "")


def test_handler_can_fork(client, start_script, wait_for_waiters):
    with client.lock("a"):
        process = start_script("""
            signal.signal(signal.SIGUSR1, lambda *_: os.fork())
            try:
                client.acquire("a").release()
                print("parent acquired")
            except nxlock.ClosedError:
                print("child acquired", client.acquire("b", 5).release() or "b")
        """)
        wait_for_waiters("a", 1)
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "child acquired b\n"
    assert process.communicate()[0] == "parent acquired\n"


def test_sigint_ends_the_restart_delay_of_a_new_client(start_script):
    process = start_script("""
        import logging
        signal.signal(signal.SIGINT, signal.default_int_handler)
        logging.basicConfig(level=logging.INFO, stream=sys.stdout)
        nxlock.Client(os.environ["NXLOCK_URL"].replace("restart_wait=0", "restart_wait=100"))
    """)
    assert process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=30)[1].endswith("KeyboardInterrupt\n")


def test_keyboard_interrupt_in_get_credentials_propagates(nxlock_server):
    def get_credentials(url_index):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nxlock.Client(get_credentials=get_credentials)


def test_forked_child_reconnects_and_holds_no_lock_of_the_parent(start_script):
    process = start_script("""
        import asyncio, multiprocessing
        async_client = nxlock.asyncio.Client()
        async_lock = asyncio.run(async_client.acquire("async"))

        def check_child():
            global unreleased
            assert not lock.is_held and not async_lock.is_held
            assert client.try_acquire("a", reentrant=True) is None
            assert asyncio.run(async_client.try_acquire("async")) is None
            unreleased = client.acquire("b", 5)

        with client.lock("a", reentrant=True) as lock:
            child = multiprocessing.get_context("fork").Process(target=check_child)
            child.start()
            child.join()
            assert child.exitcode == 0 and client.try_acquire("b")
            if os.fork() == 0:
                sys.exit()
            assert os.wait()[1] == 0 and client.inspect("a").holder_count == 1
    """)
    errors = process.communicate()[1]
    assert process.returncode == 0, errors


def test_exit_releases_locks_while_a_daemon_thread_waits(client, start_script, wait_for_waiters):
    with client.lock("busy"):
        process = start_script("""
            def wait_for_lock():
                try:
                    client.acquire("busy")
                except nxlock.ClosedError:
                    pass

            lock = client.acquire("a", on_lost=print)
            threading.Thread(target=wait_for_lock, daemon=True).start()
            input()
        """)
        wait_for_waiters("busy", 1)
        assert process.communicate("\n") == ("", "") and process.returncode == 0
        assert client.inspect("a").kind == "free" and client.inspect("busy").waiter_count == 0
