"""What was released keeps working: orders, batches, saved states, the protocol and the config file.

Each pin was written by the build of the release that first had it. v1/ and second/ hold the
releases' protocols and config keys.
"""

import json
import sys
import zlib
from pathlib import Path

import pins
import pytest
from conftest import REPOSITORY, run
from google.protobuf import descriptor_pb2

import chunkfeed

RELEASED = Path(__file__).with_name("v1")
PINS = pins.read()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    pins.write_datasets(folder)
    return folder


@pytest.mark.parametrize("case", pins.CASES)
def test_batches_and_states_are_those_of_the_release(root, case):
    assert pins.observe(root, case) == PINS[case]
    with pins.open_case(root, case) as loader:
        loader.load_state_dict(PINS[case]["state"])
        assert pins.digest(loader) == PINS[case]["rest"]


def protoc(folder, *flags):
    run("-m", "grpc_tools.protoc", f"-I{folder}", *flags, "feed.proto", program=sys.executable)


def declarations(folder, scratch):
    """Each method, field and enum value by its full name."""
    protoc(folder, f"--descriptor_set_out={scratch}/set")
    (file,) = descriptor_pb2.FileDescriptorSet.FromString((scratch / "set").read_bytes()).file

    def walk(prefix, node):
        for kind in ("method", "field", "value"):
            yield from ((f"{prefix}.{each.name}", each) for each in getattr(node, kind, ()))
        for kind in ("service", "message_type", "nested_type", "enum_type"):
            for each in getattr(node, kind, ()):
                yield from walk(f"{prefix}.{each.name}", each)

    found = dict(walk(file.package, file))
    for each in found.values():  # an optional field's number among the oneofs is not on the wire
        if getattr(each, "proto3_optional", False):
            each.ClearField("oneof_index")
    return found


@pytest.mark.parametrize("release", ["v1", "second"])
def test_the_protocol_has_only_grown(tmp_path, release):
    released = declarations(RELEASED.with_name(release), tmp_path)
    today = declarations(REPOSITORY / "proto/chunkfeed/v1", tmp_path)
    assert released["chunkfeed.v1.Sampling.seed"].number == 4
    assert {name: today.get(name) for name in released} == released


@pytest.mark.parametrize("dataset", ["rows.zarr", "pairs", "c.npy"])
def test_a_client_of_the_released_protocol_gets_the_same_batches(root, serve, tmp_path, dataset):
    protoc(RELEASED, f"--python_out={tmp_path}", f"--grpc_python_out={tmp_path}")
    client = [REPOSITORY / "examples/grpc_client.py", serve(root).address, dataset]
    printed = run(*client, program=sys.executable, env={"PYTHONPATH": str(tmp_path)}).stdout
    with chunkfeed.Loader(root / dataset, batch_size=32, shuffle=True) as loader:
        wanted = [{name: (a.shape, zlib.crc32(a)) for name, a in b.items()} for b in loader]
    assert printed.splitlines() == list(map(str, wanted))


@pytest.mark.parametrize("releases", [["v1"], ["v1", "second"]])
def test_the_released_config_file_has_the_same_effect(root, serve, pki, tmp_path, releases):
    text = "".join((RELEASED.with_name(each) / "chunkfeedd.toml").read_text() for each in releases)
    for name, folder in {"ROOT": root, "PKI": pki, "SCRATCH": tmp_path}.items():
        text = text.replace(name, str(folder))
    (tmp_path / "config").write_text(text)
    (tmp_path / "tokens").write_text("a-token-that-is-long-enough\n")
    daemon = serve(None, "--config", tmp_path / "config", listen=False)
    access = {"token": "a-token-that-is-long-enough", "tls_ca": pki / "ca.pem"}
    access |= {"tls_cert": pki / "client.pem", "tls_key": pki / "client.key"}
    address = daemon.logged(r"listening on (127[^\s\"]+)")[1]
    for server in (address, f"unix:{tmp_path}/socket"):
        with chunkfeed.Loader("rows.zarr", batch_size=7, server=server, **access) as loader:
            assert pins.digest(loader) == PINS["zarr array, in order"]["first"]
    with pytest.raises(chunkfeed.Error, match="refuses this client"):
        chunkfeed.info("rows.zarr", f"unix:{tmp_path}/socket")
    environment = {f"CHUNKFEED_{key.upper()}": str(value) for key, value in access.items()}
    printed = run("status", "--json", "--server", address, env=environment).stdout
    wanted = {"threads": 3, "reader": "pread", "stream_limit": 5}
    wanted |= {"memory_limit_bytes": 256 << 20, "cache_limit_bytes": 64 << 20}
    assert json.loads(printed)["daemons"][0].items() >= wanted.items()
    assert daemon.metrics()
    assert all(json.loads(line) for line in daemon.log.read_text().splitlines())
