"""Signals, forks, exits and lost daemons. None may hang, or leave a process behind."""

import os
import signal
import threading

import numpy as np
import pytest
from conftest import (
    DATA,
    REPOSITORY,
    SANITIZED,
    eventually,
    flip,
    let_file_clock_tick,
    private_daemons,
    python,
)

import chunkfeed

WIDE = DATA / "wide.npy"
TESTS = REPOSITORY / "tests"
forks = pytest.mark.skipif(SANITIZED, reason="a child may inherit the sanitizer's allocator locked")


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Gives this test's private daemons, and checks that they end."""
    monkeypatch.setenv("SLURM_JOB_ID", str(tmp_path))
    yield lambda: [int(process.name) for process in private_daemons(tmp_path)]
    eventually(lambda: not private_daemons(tmp_path))


@pytest.fixture(params=["unix", "tcp"])
def daemon(request, serve, tmp_path):
    np.save(tmp_path / "a", np.load(WIDE))
    flags = ["--listen", f"unix:{tmp_path}/socket"] if request.param == "unix" else []
    started = serve(tmp_path, *flags)
    yield started
    started.kill()


def contents(batches):
    return [(batch["_indices"].tolist(), batch["data"].tobytes()) for batch in batches]


def test_a_killed_private_daemon_is_replaced_unnoticed(job):
    options = {"batch_size": 5, "shuffle": True, "prefetch": 1, "rank": 1, "world_size": 2}
    with chunkfeed.Loader(WIDE, **options) as loader:
        wanted = contents(loader)
        loader.set_epoch(0)
        got, killed = [], set()
        for batch in loader:
            got += contents([batch])
            for process in job():
                os.kill(process, signal.SIGKILL)
                killed.add(process)
    assert got == wanted
    assert len(killed) > 1


def test_a_job_named_after_its_loaders_were_made_meets_at_one_daemon(job, monkeypatch):
    early = chunkfeed.Loader(WIDE, batch_size=4)
    monkeypatch.setenv("MASTER_PORT", "1")
    with early, chunkfeed.Loader(WIDE, batch_size=4) as late:
        assert contents(early) == contents(late)
        assert early.stats()["transport"] == "shared_memory"
        eventually(lambda: len(job()) == 1)


@pytest.mark.parametrize("rewritten", [False, True])
def test_a_restarted_daemon_carries_on_unless_the_data_changed(daemon, serve, tmp_path, rewritten):
    loader = chunkfeed.Loader("a.npy", server=daemon.address, batch_size=4, prefetch=1)
    batches = iter(loader)
    got = [next(batches)]
    daemon.kill()
    if rewritten:
        let_file_clock_tick(tmp_path)
        flip(tmp_path / "a.npy", -1)  # which no hash of its content covers
    restart = threading.Timer(0.2, serve, [tmp_path, "--listen", daemon.address])
    restart.start()
    try:
        if rewritten:
            with pytest.raises(chunkfeed.Error, match="was changed while"):
                list(batches)
        else:
            got += batches
            assert b"".join(data for _, data in contents(got)) == np.load(WIDE).tobytes()
    finally:
        restart.join()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_daemon_that_stays_away_is_an_error_that_names_it(daemon, how):
    loader = chunkfeed.Loader("a.npy", server=daemon.address, batch_size=4, prefetch=1, timeout=1)
    batches, taken = iter(loader), []
    taken.append(next(batches))
    daemon.send(how)
    with pytest.raises(chunkfeed.Error, match=daemon.address):
        taken.extend(batches)
    assert loader.state_dict()["position"] == 4 * len(taken)


@pytest.mark.parametrize(
    "wait",
    [
        "list(batches)",
        "list(loader)",
        "chunkfeed.info('a.npy', server, timeout=1000)",
        "chunkfeed.read('a.npy', server=server, timeout=1000)",
        "chunkfeed.Loader('a.npy', **options)",
    ],
)
def test_ctrl_c_ends_a_wait_during_which_other_threads_run(daemon, wait):
    code = f"""
        import os, signal, sys, threading, chunkfeed, conftest
        signal.signal(signal.SIGINT, signal.default_int_handler)
        server, process = sys.argv[1], int(sys.argv[2])
        options = dict(server=server, batch_size=4, prefetch=1, timeout=1000)
        loader = chunkfeed.Loader("a.npy", **options)
        batches = iter(loader)
        conftest.freeze(process)
        timer = threading.Timer(0.1, lambda: (loader.stats(), os.kill(os.getpid(), signal.SIGINT)))
        try:
            timer.start()
            {wait}
        except KeyboardInterrupt:
            os.kill(process, signal.SIGCONT)
            print(len(list(loader)))
    """
    assert python(code, daemon.address, daemon.process.pid, cwd=TESTS).stdout == "12\n"


def test_a_signal_handler_can_save_the_state_during_a_wait(daemon):
    code = """
        import signal, sys, chunkfeed, conftest
        loader = chunkfeed.Loader("a.npy", server=sys.argv[1], batch_size=4, prefetch=1)
        taken = 0
        def save(*_):
            print(loader.state_dict()["position"] == 4 * taken < 48)
            loader.close()
            sys.exit()
        signal.signal(signal.SIGALRM, save)
        for batch in loader:
            taken += 1
            conftest.freeze(int(sys.argv[2]))
            signal.setitimer(signal.ITIMER_REAL, 0.3)
    """
    assert python(code, daemon.address, daemon.process.pid, cwd=TESTS).stdout == "True\n"


@forks
def test_a_forked_child_keeps_its_arrays_and_cannot_use_the_loader(job):
    code = """
        import os, sys, numpy as np, chunkfeed
        loader = chunkfeed.Loader(sys.argv[1], batch_size=1, prefetch=1)
        batches = iter(loader)
        batch = next(batches)
        read, write = os.pipe()
        if os.fork() == 0:
            os.read(read, 1)
            print(batch["data"].tobytes() == np.load(sys.argv[1])[0].tobytes())
            for use in [batches.__next__, loader.__iter__, lambda: chunkfeed.info(sys.argv[1])]:
                try:
                    use()
                except chunkfeed.Error as error:
                    print("no DataLoader workers" in str(error))
            loader.close()
            sys.exit()
        del batch
        print(sum(1 for _ in batches), flush=True)
        os.write(write, b"!")
        print(os.wait()[1], len(list(loader)))
    """
    assert python(code, WIDE).stdout.split() == ["47", *["True"] * 4, "0", "48"]


@pytest.mark.parametrize(
    "use",
    [
        "chunkfeed.info(path, server)",
        "chunkfeed.read(path, server=server)",
        "with chunkfeed.Loader(path, server=server, batch_size=5) as old: kept = next(iter(old))",
        "len(list(chunkfeed.Loader(path, server=server, batch_size=5)))",
    ],
)
@pytest.mark.parametrize("private", [True, False])
@forks
def test_children_forked_with_no_loader_open_can_train(job, serve, use, private):
    code = f"""
        import os, sys, chunkfeed
        path, server = sys.argv[1], sys.argv[2] or None
        def steps(**options):
            return len(list(chunkfeed.Loader(path, server=server, batch_size=4, **options)))
        for _ in range(2):
            {use}
            for rank in range(2):
                if os.fork() == 0:
                    sys.exit(steps(rank=rank, world_size=2))
            print(steps(), *[os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(2)], flush=True)
    """
    result = python(code, *([WIDE, ""] if private else [WIDE.name, serve().address]))
    assert (result.stdout, result.stderr) == ("12 6 6\n" * 2, "")


@forks
def test_a_forked_child_s_connections_are_not_in_its_parent_s_epoll_set(job):
    code = """
        import os, pathlib, sys, chunkfeed
        def watched():
            files = list(pathlib.Path("/proc/self/fdinfo").iterdir())
            return sum(file.read_text().count("tfd:") for file in files if file.exists())
        chunkfeed.info(sys.argv[1])
        (opened, tell_opened), (counted, tell_counted), (go, tell_go) = (os.pipe() for _ in "abc")
        if os.fork() == 0:
            os.read(go, 1)
            with chunkfeed.Loader(sys.argv[1], batch_size=1):
                os.write(tell_opened, b"!")
                os.read(counted, 1)
            sys.exit()
        before = watched()
        os.write(tell_go, b"!")
        os.read(opened, 1)
        print(watched() - before)
        os.write(tell_counted, b"!")
        os.wait()
    """
    assert python(code, WIDE).stdout == "0\n"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("pass", 0),
        ("raise SystemExit(3)", 3),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("threading.Thread(target=train, daemon=True).start(); time.sleep(0.1)", 0),
    ],
)
def test_a_process_ends_with_a_loader_open(job, tmp_path, ending, status):
    code = f"""
        import os, signal, sys, threading, time, chunkfeed
        loader = chunkfeed.Loader(sys.argv[1], batch_size=2)
        batch = next(iter(loader))
        def train():
            for _ in range(10_000):
                for batch in loader:
                    pass
        {ending}
    """
    result = python(code, WIDE, status=status, cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert result.stderr == ""
    assert list(tmp_path.iterdir()) == []


def test_importing_touches_neither_torch_nor_cuda():
    code = """
        import os, sys, numpy
        threads = len(os.listdir("/proc/self/task"))
        import chunkfeed
        print("torch" in sys.modules, "libcuda" in open("/proc/self/maps").read())
        print(len(os.listdir("/proc/self/task")) - threads)
    """
    assert python(code).stdout.split() == ["False", "False", "0"]
