"""A folder's subfolders as buckets, in the dialects of S3, Google Cloud Storage and Azure.

It is written from the services' documentation, and listens on loopback. The first name in a path
says how it answers: /s3/BUCKET/KEY, /gs/BUCKET/KEY, /az/BUCKET/KEY, or /web/BUCKET/KEY for a server
that cannot list.
"""

import base64
import dataclasses
import datetime
import hashlib
import hmac
import http.server
import os
import re
import sys
import threading
import urllib.parse
from email.utils import formatdate
from xml.sax.saxutils import escape

import botocore.auth
import botocore.awsrequest
import botocore.credentials

AZURE_ACCOUNT = "account"
AZURE_KEY = base64.b64encode(b"a dummy key").decode()


@dataclasses.dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    def __post_init__(self):
        self.raw_path, _, query = self.target.partition("?")
        self.path = urllib.parse.unquote(self.raw_path)
        self.query = dict(urllib.parse.parse_qsl(query, keep_blank_values=True))
        self.form = dict(urllib.parse.parse_qsl(self.body.decode()))
        self.dialect, self.bucket, self.key = (*self.path[1:].split("/", 2), "", "")[:3]
        self.is_listing = "list-type" in self.query or self.query.get("comp") == "list"
        self.sent = 0


@dataclasses.dataclass
class Reply:
    status: int = 200
    body: bytes | str = b""
    headers: dict = dataclasses.field(default_factory=dict)
    cut_at: int | None = None  # the connection is closed after so much of the body
    stall: threading.Event | None = None  # before that, until this is set
    chunked: bool = False
    before_last_byte: threading.Event | None = None  # is awaited


def error(status, code, more="", **headers):
    body = f"<Error><Code>{code}</Code><Message>no</Message>{more}</Error>"
    return Reply(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body)
        self.server.log.append(request)
        reply = self.server.answer(request)
        if reply.status == 0:
            self.close_connection = True
            return
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        length = (
            {"transfer-encoding": "chunked"} if reply.chunked else {"content-length": len(body)}
        )
        self.send_response(reply.status)
        for name, value in (length | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if reply.chunked:
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        request.sent = len(body[: reply.cut_at])
        if reply.before_last_byte:
            self.wfile.write(body[:-1])
            reply.before_last_byte.wait(60)
            body = body[-1:]
        self.wfile.write(body[: reply.cut_at])
        if reply.stall:
            reply.stall.wait(60)
        self.close_connection = reply.cut_at is not None

    do_GET = do_PUT = do_POST = answer

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    """`answer` makes a Reply from a Request. `log` has the requests so far."""

    request_queue_size = 1024

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.log = answer, []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)

    def close(self):
        self.shutdown()
        self.socket.close()


class Cloud(Server):
    """`fault` gets each request and the right reply, and may give another."""

    def __init__(self, root):
        super().__init__(lambda request: self._with_fault(request, self._reply(request)))
        self.root, self.page, self.region = root, 1000, "us-east-1"
        self.fault = lambda request, reply: None
        self.is_public, self.lists = True, True
        self.aws_keys = {}  # from an id to its secret and its session token
        self.google_tokens = set()
        self.sas = "dummysignature"

    def gets(self, pattern=""):
        return [each for each in self.log if not each.is_listing and re.search(pattern, each.key)]

    def serve(self, request):
        """The file, with no check and no fault."""
        return self._get(request, self.root / request.bucket / request.key)

    def _with_fault(self, request, reply):
        return self.fault(request, reply) or reply

    def _reply(self, request):
        is_azure = request.dialect == "az"
        if refusal := getattr(self, f"_check_{request.dialect}")(request):
            return refusal
        bucket = self.root / request.bucket
        if not bucket.is_dir():
            return error(404, "ContainerNotFound" if is_azure else "NoSuchBucket")
        if request.is_listing:
            return self._list(request, bucket) if self.lists else error(403, "AccessDenied")
        if not (bucket / request.key).is_file():
            missing = error(404, "BlobNotFound" if is_azure else "NoSuchKey")
            return missing if self.lists else error(403, "AccessDenied")
        return self._get(request, bucket / request.key)

    def _stranger(self, status, code):
        return None if self.is_public else error(status, code)

    def _check_web(self, request):
        return error(400, "Unexpected") if "authorization" in request.headers else None

    def _check_s3(self, request):
        """botocore signs the request again."""
        pattern = (
            r"Credential=(.*?)/\d+/(.*?)/s3/aws4_request, ?SignedHeaders=(.*?), ?Signature=(.*)"
        )
        if not (found := re.search(pattern, request.headers.get("authorization", ""))):
            return self._stranger(403, "AccessDenied")
        key_id, region, names, signature = found.groups()
        if region != self.region:
            return error(400, "AuthorizationHeaderMalformed", f"<Region>{self.region}</Region>")
        if key_id not in self.aws_keys:
            return error(403, "InvalidAccessKeyId", f"<AWSAccessKeyId>{key_id}</AWSAccessKeyId>")
        secret, token = self.aws_keys[key_id]
        if request.headers.get("x-amz-security-token") != token:
            return error(400, "ExpiredToken", f"<Token-0>{token}</Token-0>")
        signed = {name: request.headers[name] for name in names.split(";")}
        again = botocore.awsrequest.AWSRequest(
            "GET", self.url + urllib.parse.quote(request.path), signed, params=request.query
        )
        again.context["timestamp"] = request.headers["x-amz-date"]
        keys = botocore.credentials.Credentials(key_id, secret)
        signer = botocore.auth.S3SigV4Auth(keys, "s3", region)
        text = signer.string_to_sign(again, signer.canonical_request(again))
        unsigned = {name for name in request.headers if name.startswith("x-amz-")} - signed.keys()
        if signer.signature(text, again) != signature or unsigned:
            return error(403, "SignatureDoesNotMatch", f"<StringToSign>{text}</StringToSign>")
        return None if "x-amz-content-sha256" in signed else error(400, "InvalidRequest")

    def _check_gs(self, request):
        if "authorization" not in request.headers:
            return self._stranger(403, "AccessDenied")
        is_known = request.headers["authorization"].removeprefix("Bearer ") in self.google_tokens
        return None if is_known else error(401, "AuthenticationRequired")

    def _check_az(self, request):
        if "x-ms-version" not in request.headers:
            return error(400, "MissingRequiredHeader")
        if "sig" in request.query:
            return None if request.query["sig"] == self.sas else error(403, "AuthenticationFailed")
        if "authorization" not in request.headers:
            return self._stranger(404, "ResourceNotFound")
        standard = "content-encoding content-language content-length content-md5 content-type date "
        standard += "if-modified-since if-match if-none-match if-unmodified-since range"
        headers = {name: value for name, value in request.headers.items() if value != "0"}
        lines = ["GET", *(headers.get(name, "") for name in standard.split())]
        lines += [f"{name}:{headers[name]}" for name in sorted(headers) if name.startswith("x-ms-")]
        lines += [f"/{AZURE_ACCOUNT}{request.raw_path}"]
        lines += [f"{name}:{value}" for name, value in sorted(request.query.items())]
        digest = hmac.digest(base64.b64decode(AZURE_KEY), "\n".join(lines).encode(), "sha256")
        right = f"SharedKey {AZURE_ACCOUNT}:{base64.b64encode(digest).decode()}"
        return None if headers["authorization"] == right else error(403, "AuthenticationFailed")

    @staticmethod
    def _etag(path):
        status = path.stat()
        return hashlib.md5(repr((status.st_ino, status.st_ctime_ns)).encode()).hexdigest()

    def _get(self, request, path):
        headers = {
            "etag": f'"{self._etag(path)}"',
            "last-modified": formatdate(path.stat().st_mtime, usegmt=True),
        }
        size = path.stat().st_size
        found = re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("range", ""))
        if not found or (request.dialect == "az" and not found[1]):
            return Reply(200, path.read_bytes(), headers)
        first = int(found[1]) if found[1] else max(size - int(found[2]), 0)
        last = min(int(found[2]), size - 1) if found[1] and found[2] else size - 1
        if first >= size:
            return error(416, "InvalidRange")
        with path.open("rb") as file:
            body = os.pread(file.fileno(), last + 1 - first, first)
        return Reply(206, body, headers | {"content-range": f"bytes {first}-{last}/{size}"})

    def _list(self, request, bucket):
        query, is_azure = request.query, request.dialect == "az"
        prefix, names = query.get("prefix", ""), set()
        for folder, _, files in os.walk(bucket / prefix.rpartition("/")[0]):
            for key in (os.path.relpath(f"{folder}/{name}", bucket) for name in files):
                name, slash, _ = key.removeprefix(prefix).partition("/")
                if key.startswith(prefix):
                    names.add(prefix + name + slash if "delimiter" in query else key)
        token = query.get("marker" if is_azure else "continuation-token", "")
        after = base64.b64decode(token).decode()
        rest = sorted((name for name in names if name > after), key=str.encode)
        page = rest[
            : min(int(query.get("maxresults" if is_azure else "max-keys", 1000)), self.page)
        ]
        token = base64.b64encode(page[-1].encode()).decode() if page != rest else ""
        body = (self._azure_page if is_azure else self._s3_page)(request, bucket, page, token)
        return Reply(200, f'<?xml version="1.0" encoding="utf-8"?>{body}', chunked=True)

    def _s3_page(self, request, bucket, page, token):
        is_encoded = request.query.get("encoding-type") == "url"
        parts = ["<EncodingType>url</EncodingType>"] * is_encoded
        for key in page:
            name = urllib.parse.quote_plus(key, "/") if is_encoded else escape(key)
            if key.endswith("/"):
                parts.append(f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>")
                continue
            status = (bucket / key).stat()
            time = datetime.datetime.fromtimestamp(status.st_mtime, datetime.UTC)
            parts.append(
                f"<Contents><Key>{name}</Key><LastModified>{time:%Y-%m-%dT%H:%M:%S}.000Z"
                f"</LastModified><ETag>&quot;{self._etag(bucket / key)}&quot;</ETag>"
                f"<Size>{status.st_size}</Size></Contents>"
            )
        parts.append(f"<IsTruncated>{str(bool(token)).lower()}</IsTruncated>")
        parts += [f"<NextContinuationToken>{token}</NextContinuationToken>"] * bool(token)
        return f"<ListBucketResult>{''.join(parts)}</ListBucketResult>"

    def _azure_page(self, _, bucket, page, token):
        parts = []
        for key in page:
            if key.endswith("/"):
                parts.append(f"<BlobPrefix><Name>{escape(key)}</Name></BlobPrefix>")
                continue
            status = (bucket / key).stat()
            parts.append(
                f"<Blob><Name>{escape(key)}</Name><Properties><Last-Modified>"
                f"{formatdate(status.st_mtime, usegmt=True)}</Last-Modified>"
                f"<Etag>{self._etag(bucket / key)}</Etag><Content-Length>{status.st_size}"
                "</Content-Length><Content-Type>x/y</Content-Type></Properties></Blob>"
            )
        blobs = f"<Blobs>{''.join(parts)}</Blobs>"
        return f"<EnumerationResults>{blobs}<NextMarker>{token}</NextMarker></EnumerationResults>"
