"""Who may connect, what they may read, and how much they may take."""

import json
import os
import queue
import subprocess
import threading

import grpc
import numpy as np
import pytest
import zarr
from conftest import CHUNKFEED, CHUNKFEEDD, DATA, eventually, run

SECRET = "s3cret-4f9a"


def identity(pki, name):
    return ["--tls-cert", pki / f"{name}.pem", "--tls-key", pki / f"{name}.key"]


def test_tls_takes_only_clients_that_trust_the_daemon(serve, pki, get):
    daemon = serve(DATA, *identity(pki, "daemon"))
    reach = ["--server", daemon.address]
    values = get("wide.npy", *reach, "--tls-ca", pki / "ca.pem")
    np.testing.assert_array_equal(values, np.load(DATA / "wide.npy"))
    run("probe", "rows.zarr", *reach, env={"CHUNKFEED_TLS_CA": str(pki / "ca.pem")})
    assert "give tls_ca" in run("ls", *reach, status=1).stderr
    assert "tls_ca vouches" in run("ls", *reach, "--tls-ca", pki / "other-ca.pem", status=1).stderr
    # The certificate does not bear this address.
    elsewhere = serve(DATA, *identity(pki, "daemon"), "--listen", "127.0.0.2:0")
    run("ls", "--server", elsewhere.address, "--tls-ca", pki / "ca.pem", status=1)
    # Nor does a client that was told to use TLS do without.
    run("ls", "--server", serve().address, "--tls-ca", pki / "ca.pem", status=1)


def test_mutual_tls_takes_only_clients_that_the_authority_vouches_for(serve, pki):
    daemon = serve(DATA, *identity(pki, "daemon"), "--tls-client-ca", pki / "ca.pem")
    reach = ["--server", daemon.address, "--tls-ca", pki / "ca.pem"]
    run("probe", "rows.zarr", *reach, *identity(pki, "client"))
    for flags in [[], identity(pki, "stranger")]:
        assert "tls_cert" in run("ls", *reach, *flags, status=1).stderr


@pytest.mark.parametrize("unix", [False, True])
def test_every_command_needs_a_token_which_is_never_shown(serve, tmp_path, unix):
    (tmp_path / "tokens").write_text(f"old-one\r\n\n{SECRET}\n")
    flags = ["--token-file", tmp_path / "tokens", "--log-level", "debug"]
    flags += ["--listen", f"unix:{tmp_path}/socket"] * unix
    daemon = serve(DATA, *flags, env=os.environ | {"GRPC_TRACE": "http", "GRPC_VERBOSITY": "DEBUG"})
    shown = ""
    for command in [
        "ls",
        "status",
        "verify ten.npy",
        "probe ten.npy",
        f"get ten.npy -o {tmp_path}/x",
    ]:
        arguments = [*command.split(), "--server", daemon.address]
        assert "needs a token" in run(*arguments, status=1).stderr
        for wrong in [SECRET[:-1], SECRET + "x"]:
            shown += (refusal := run(*arguments, "--token", wrong, status=1).stderr)
            assert f"{daemon.address} refuses this client: the token is not" in refusal
        run(*arguments, "--token", "old-one")
        shown += run(*arguments, env={"CHUNKFEED_TOKEN": SECRET + "\n"}).stdout
    shown += run("ls", "--server", daemon.address, "--token", SECRET + " \x01", status=1).stderr
    assert daemon.status("--token", SECRET)["refused_token"] == 15
    assert SECRET[:-1] not in shown + daemon.log.read_text()


def test_no_call_passes_without_a_token(serve, tmp_path, pb):
    (tmp_path / "tokens").write_text(SECRET)
    address = serve(DATA, "--token-file", tmp_path / "tokens").address
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        for method in pb.DESCRIPTOR.services_by_name["Feed"].methods:
            call = channel.stream_stream(f"/chunkfeed.v1.Feed/{method.name}")
            for header in ["", "Bearer ", SECRET, f"Basic {SECRET}"]:
                with pytest.raises(grpc.RpcError) as refusal:
                    list(call(iter([b""]), metadata=[("authorization", header)], timeout=30))
                assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_other_hosts_are_served_only_with_tls_and_a_way_to_tell_clients(tmp_path, pki):
    # With a root that does not exist, a guard that failed would still not listen.
    def start(*flags, status):
        flags = ["--root", tmp_path / "no", "--listen", "0.0.0.0:0", *flags]
        return run(*flags, program=CHUNKFEEDD, status=status).stderr

    tls, token = identity(pki, "daemon"), ["--token-file", tmp_path / "tokens"]
    for flags in [[], tls, token]:
        assert "anyone who can reach" in start(*flags, status=2)
    assert "needs both" in start("--tls-client-ca", pki / "ca.pem", status=2)
    for flags in [["--insecure"], [*tls, *token], [*tls, "--tls-client-ca", pki / "ca.pem"]]:
        assert "No such file" in start(*flags, status=1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tls-cert absent --tls-key daemon.key", "--tls-cert absent: No such file"),
        ("--tls-cert daemon.key --tls-key daemon.key", "daemon.key: it holds no PEM certificate"),
        ("--tls-cert daemon.pem --tls-key daemon.pem", "daemon.pem: it holds no unencrypted"),
        ("--tls-cert daemon.pem --tls-key client.key", "client.key: it is not the key of daemon"),
        ("--tls-cert expired.pem --tls-key daemon.key", "expired.pem: it has expired"),
        ("--token-file /dev/null", "/dev/null: it holds no token"),
        ("--token-file daemon.pem", "daemon.pem, line 1: a token must be"),
        ("--allow-links absent", "--allow-links absent: No such file"),
    ],
)
def test_a_wrong_file_keeps_the_daemon_from_starting(pki, flags, message):
    flags = ["--root", DATA, "--listen", "127.0.0.1:0", *flags.split()]
    assert message in run(*flags, program=CHUNKFEEDD, cwd=pki, status=1, timeout=30).stderr


@pytest.fixture
def trees(tmp_path):
    for number, name in enumerate(["root/inner", "allowed", "allowed-not"]):
        zarr.create_array(tmp_path / name / "z", data=np.full((64, 8), number + 1), chunks=(1, 8))
        np.save(tmp_path / name / "a", np.full(4, number + 1))
    for name in ["allowed", "allowed-not"]:
        (tmp_path / "root" / name).symlink_to(tmp_path / name)
    (tmp_path / "allowed/onward").symlink_to("../allowed-not")
    return tmp_path


def test_nothing_outside_the_root_and_the_named_trees_is_read(serve, trees, get):
    reach = ["--server", serve(trees / "root", "--allow-links", trees / "allowed").address]
    assert get("allowed/a.npy", *reach).tolist() == [2] * 4
    assert get("allowed/*.npy", *reach).tolist() == [[2] * 4]
    assert (get("allowed/z", *reach) == 2).all()
    outside = ["../allowed/a.npy", trees / "allowed/a.npy", "../*/a.npy", f"{trees}/*/a.npy"]
    outside += ["inner/../../allowed-not/a.npy", "allowed/onward/a.npy", "*/a.npy", "**/a.npy"]
    outside += ["allowed-not/a.npy", "allowed-not/*.npy", "allowed-not", "allowed-not/z"]
    # Whether a name exists out there is not told either.
    outside += ["allowed-not/absent.npy", "allowed-not/a.npy/below"]
    for path in outside:
        for command in [["get", "-o", trees / "out.npy"], ["ls"], ["verify"]]:
            result = run(*command, path, *reach, status=1)
            assert "daemon's root" in result.stderr, (command, path)
    assert "allowed-not/" not in run("ls", *reach).stdout
    reach = ["--server", serve(trees / "root").address]
    assert "--allow-links" in run("ls", "allowed/a.npy", *reach, status=1).stderr


@pytest.mark.parametrize("swapped", ["z", "z/c", "z/c/40/0"])
def test_a_link_that_is_swapped_mid_run_leads_nowhere_new(serve, trees, swapped):
    daemon = serve(trees / "root", "--cache", "0")
    link, spare, over = trees / "root/inner" / swapped, trees / "root/spare", threading.Event()
    link.rename(trees / "root/kept")
    targets = [trees / "root/kept", trees / "allowed-not" / swapped]
    link.symlink_to(targets[0])

    def point_at(target):
        spare.symlink_to(target)
        spare.replace(link)

    def swap():
        for turn in range(10**7):
            point_at(targets[turn % 2])
            if over.wait(0.0002 * (turn % 40)):
                return

    def is_refused():
        command = [CHUNKFEED, "get", "inner/z", "--server", daemon.address, "-o", trees / "out.npy"]
        result = subprocess.run(command, capture_output=True, check=False)
        assert result.returncode == 1 or (np.load(trees / "out.npy") == 1).all()
        return result.returncode == 1

    thread = threading.Thread(target=swap)
    thread.start()
    try:
        for _ in range(20):
            is_refused()
        eventually(is_refused)
    finally:
        over.set()
        thread.join()
    # With the link at rest, since a slow daemon may never fit a whole read between two swaps.
    point_at(targets[1])
    assert is_refused()
    point_at(targets[0])
    assert not is_refused()


@pytest.mark.parametrize("form", ["text", "json"])
def test_names_stay_inert(serve, tmp_path, pb, form):
    name = 'a\x1b[2J\nforged"{}%v\u202e\x9b'
    np.savez(tmp_path / f"{name}.npz", **{name: np.arange(9)})
    daemon = serve(tmp_path, "--log-format", form, "--metrics", "127.0.0.1:0")
    requests = queue.Queue()
    with grpc.insecure_channel(daemon.address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.stream_stream(
            "/chunkfeed.v1.Feed/Stream", pb.StreamRequest.SerializeToString
        )
        start = pb.StreamRequest(start={"batch_size": 1, "sampling": {"dataset": {"path": name}}})
        with pytest.raises(grpc.RpcError):
            list(call(iter([start])))
        start.start.sampling.dataset.path += ".npz"
        requests.put(start)
        held = call(iter(requests.get, None))
        next(held)
        outputs = [
            run(*c, "--server", daemon.address).stdout for c in [["status"], ["ls"], ["ls", "."]]
        ]
        assert "forged" not in str(daemon.metrics())
        requests.put(None)
    for text in [*outputs, daemon.log.read_text()]:
        assert text.replace("\n", "").isprintable()
        assert "\nforged" not in text
    assert "forged" in outputs[0]
    if form == "json":
        lines = [json.loads(line) for line in daemon.log.read_text().splitlines()]
        (warning,) = (line for line in lines if "forged" in line["message"])
        assert (warning["level"], warning["client"][:10]) == ("warning", "127.0.0.1:")
        assert np.datetime64(warning["time"].removesuffix("Z")) > np.datetime64("2020")
    else:
        assert "forged" in daemon.log.read_text()


def test_a_greedy_host_leaves_streams_for_others_and_clients_wait_their_turn(serve, tmp_path, pb):
    unix = f"unix:{tmp_path}/socket"
    daemon = serve(DATA, "--max-streams", "8", "--listen", "127.0.0.1:0", "--listen", unix)
    start = pb.StreamRequest(start={"batch_size": 1, "sampling": {"dataset": {"path": "ten.npy"}}})
    over = threading.Event()

    def requests():
        yield start
        over.wait(60)

    with grpc.insecure_channel(daemon.address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.stream_stream(
            "/chunkfeed.v1.Feed/Stream", pb.StreamRequest.SerializeToString
        )
        held = []
        for _ in range(6):
            held.append(call(requests()))
            next(held[-1])
        with pytest.raises(grpc.RpcError) as refusal:
            next(call(requests()))
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
        assert refusal.value.details().startswith("busy: this host has 6 streams")
        run("probe", "ten.npy", "--server", unix)
        arguments = ["probe", "ten.npy", "--server", daemon.address]
        assert "is busy: this host has 6" in run(*arguments, "--timeout", 1, status=1).stderr
        before = daemon.status()["refused_busy"]
        assert before < 40  # so it has paused between tries
        with subprocess.Popen([CHUNKFEED, *arguments]) as waiting:
            eventually(lambda: daemon.status()["refused_busy"] > before)
            held[0].cancel()
        assert waiting.returncode == 0
        with pytest.raises(grpc.RpcError) as refusal:
            channel.unary_unary("/chunkfeed.v1.Feed/Prepare")(bytes(66 * 2**20))
        assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        over.set()
