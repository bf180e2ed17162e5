"""SeaweedFS, which checks signatures, and nginx, with TLS, latency and faults."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import obstore
import pytest
import zarr
from bucket_fixtures import CONDA, age, free_port, needs_conda, values, write_array
from conftest import assert_same, epoch, eventually, run

import chunkfeed

pytest_plugins = ["bucket_fixtures"]
SECRET = "dummysecret" * 7
NAMES = ["a b", "a+b", "a=b&c", "é"]
NO_PRELOAD = {"LD_PRELOAD": ""}


@contextlib.contextmanager
def server(command, port, log):
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | NO_PRELOAD
        )

    def is_up():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(is_up, 90)
        yield
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    """Its endpoint, and the bucket "real" as obstore reaches it."""
    folder = tmp_path_factory.mktemp("seaweed")
    keys = [{"accessKey": "dummykey", "secretKey": SECRET}]
    identity = {"name": "t", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    flags = [f"-{name}.port={port}" for name, port in ports.items()]
    flags += [f"-{name}.port.grpc={free_port()}" for name in ports]
    flags += [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.peers=none",
        "-master.telemetry=false",
    ]
    flags += ["-volume.max=20", "-master.volumeSizeLimitMB=64", "-s3", "-s3.port.iceberg=0"]
    command = [
        CONDA / "bin/weed",
        "server",
        f"-dir={folder}",
        f"-s3.config={folder}/s3.json",
        *flags,
    ]
    with server(command, ports["s3"], folder / "log"):
        endpoint = f"http://127.0.0.1:{ports['s3']}"
        yield (
            endpoint,
            obstore.store.S3Store(
                "real",
                endpoint=endpoint,
                region="us-east-1",
                access_key_id="dummykey",
                secret_access_key=SECRET,
                client_options={"allow_http": True},
            ),
        )


@pytest.fixture
def bucket(environment, seaweed, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", seaweed[0])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummykey")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    obstore.put(seaweed[1], "empty", b"")  # which makes the bucket
    return seaweed[1]


@needs_conda
def test_seaweedfs(bucket, tmp_path, monkeypatch):
    group = zarr.create_group(tmp_path / "g.zarr")
    group.create_array("plain", data=values(40, 5000), chunks=(4, 5000))[8:12] = 0
    group.create_array("sharded", data=values(40, 300), chunks=(2, 300), shards=(20, 300))
    (tmp_path / "day=1").mkdir()
    for number in range(1100):
        np.save(tmp_path / f"day=1/{NAMES[number % 4]}{number}.npy", values(5, seed=number))
    for path in filter(os.path.isfile, list(tmp_path.rglob("*"))):
        obstore.put(bucket, str(path.relative_to(tmp_path)), path.read_bytes())
    for name in ("g.zarr", "day=1", "day=1/a+*.npy"):
        wanted = epoch(tmp_path / name, 64)
        for options in ({}, {"disk_cache": tmp_path / ".cache"}):
            assert_same(epoch(f"s3://real/{name}", 64, shuffle=True, **options), wanted)
    for url, message in [
        ("s3://real/empty", "empty"),
        ("s3://real/none", "No such file"),
        ("s3://none/g.zarr", "no bucket s3://none"),
    ]:
        with pytest.raises(chunkfeed.Error, match=f"{url}: .*{message}"):
            chunkfeed.info(url)
    with pytest.raises(chunkfeed.Error, match="without credentials"):
        chunkfeed.info("s3://real/g.zarr", storage_options={"anon": True})
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(chunkfeed.Error, match="SignatureDoesNotMatch"):
        chunkfeed.info("s3://real/g.zarr")


@needs_conda
def test_a_repository_that_icechunk_wrote_to_seaweedfs(bucket, seaweed):
    code = f"""if True:
        import icechunk, numpy, zarr
        storage = icechunk.s3_storage(bucket="real", prefix="r", region="us-east-1", from_env=True,
            endpoint_url="{seaweed[0]}", allow_http=True, force_path_style=True)
        session = icechunk.Repository.create(storage).writable_session("main")
        data = numpy.random.default_rng(0).random((30, 500))
        zarr.create_array(session.store, name="u", data=data, chunks=(3, 500))
        session.commit("first")
    """
    run("-c", code, program=CONDA / "bin/python", env=NO_PRELOAD)
    assert_same(
        epoch("s3://real/r", shuffle=True), {"u": np.random.default_rng(0).random((30, 500))}
    )


NGINX = """
load_module /usr/lib/nginx/modules/ndk_http_module.so;
load_module /usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off; master_process off; pid {folder}/pid; error_log stderr;
events {{ worker_connections 2048; }}
http {{
  access_log off;
  {temporary}
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_protocols {protocol}; ssl_buffer_size {record};
    ssl_certificate {pki}/daemon.pem; ssl_certificate_key {pki}/daemon.key;
    keepalive_requests 50;
    location /plain/ {{ alias {folder}/data/; }}
    location /indexed/ {{ alias {folder}/data/; autoindex on; }}
    location /whole/ {{ alias {folder}/data/; max_ranges 0; }}
    location /moved/ {{ rewrite ^/moved/(.*) /plain/$1 redirect; }}
    location /paced/ {{ alias {folder}/data/; limit_rate 4m; limit_rate_after 300k; }}
    location /rough/ {{
      alias {folder}/data/;
      access_by_lua_block {{
        local luck = math.random(40)
        ngx.sleep(luck == 1 and 1 or 0.01)
        if luck == 2 then ngx.exit(503) elseif luck == 3 then ngx.exit(444) end
      }}
    }}
  }}
}}
"""


@contextlib.contextmanager
def nginx_on(folder, pki, protocol="TLSv1.2", record="16k"):
    """It serves the folder's `data`."""
    port = free_port()
    age(folder / "data")
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    temporary = " ".join(f"{kind}_temp_path {folder}/tmp;" for kind in kinds)
    places = {"folder": folder, "port": port, "pki": pki, "temporary": temporary}
    (folder / "conf").write_text(NGINX.format(protocol=protocol, record=record, **places))
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    with server([program, "-e", "stderr", "-c", folder / "conf"], port, folder / "log"):
        yield f"https://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def nginx(tmp_path_factory, pki):
    folder = tmp_path_factory.mktemp("nginx")
    write_array(folder / "data/a.zarr", values(600, 2000), (2, 2000))
    write_array(folder / "data/s.zarr", values(600, 2000), (2, 2000), shards=(100, 2000))
    with nginx_on(folder, pki) as url:
        yield url


@pytest.mark.parametrize("place", ["plain", "indexed", "whole", "moved", "rough"])
@pytest.mark.parametrize("name", ["a.zarr", "s.zarr"])
def test_nginx(nginx, pki, monkeypatch, place, name):
    monkeypatch.setenv("SSL_CERT_FILE", str(pki / "ca.pem"))
    assert_same(epoch(f"{nginx}/{place}/{name}", 50, shuffle=True), {"data": values(600, 2000)})


@pytest.mark.parametrize("protocol", ["TLSv1.2", "TLSv1.3"])
@pytest.mark.parametrize("record", ["1k", "16k"])
def test_large_bodies_under_tls_come_to_their_end(tmp_path, pki, monkeypatch, protocol, record):
    group = zarr.create_group(tmp_path / "data/g.zarr")
    wanted = {"large": values(40, 140_000), "small": values(40, 9000)}
    for name, data in wanted.items():
        group.create_array(name, data=data, chunks=(1, data.shape[1]), compressors=None)
    monkeypatch.setenv("SSL_CERT_FILE", str(pki / "ca.pem"))
    with nginx_on(tmp_path, pki, protocol, record) as url:
        for place in ("plain", "paced"):
            options = {"batch_size": 40, "fields": list(wanted)}
            with chunkfeed.Loader(f"{url}/{place}/g.zarr", **options) as loader:
                [batch] = loader
                assert_same({name: batch[name] for name in wanted}, wanted)
                # A body whose end is overlooked gets resumed. Hedges alone stay below this.
                assert loader.stats()["retries"] < 33


def test_a_certificate_must_be_vouched_for(nginx, pki, monkeypatch):
    for authorities in ("other-ca.pem", "none.pem"):
        monkeypatch.setenv("SSL_CERT_FILE", str(pki / authorities))
        with pytest.raises(chunkfeed.Error, match=r"the certificate of 127.0.0.1.*SSL_CERT_FILE"):
            chunkfeed.info(f"{nginx}/plain/a.zarr")


def test_python_s_own_file_server(tmp_path):
    data = write_array(tmp_path / "a.zarr", values(20, 30), (4, 30), shards=(8, 30))
    port = free_port()
    command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", tmp_path, str(port)]
    with server(command, port, tmp_path / "log"):
        assert_same(epoch(f"http://127.0.0.1:{port}/a.zarr"), {"data": data})


def test_a_proxy_is_used_unless_no_proxy_says_otherwise(cloud, mock, monkeypatch):
    np.save(cloud.folder / "a.npy", values(3))
    proxy = mock(
        lambda request: cloud.answer(
            type(request)("GET", request.target.removeprefix(cloud.url), request.headers, b"")
        )
    )
    monkeypatch.setenv("http_proxy", proxy.url)
    assert_same(epoch("s3://b/a.npy"), {"data": values(3)})
    assert not cloud.log
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert_same(epoch("s3://b/a.npy"), {"data": values(3)})
    assert cloud.log
