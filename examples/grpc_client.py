"""Streams batches with grpcio alone, as a client in any language could.

python -m grpc_tools.protoc -I proto/chunkfeed/v1 --python_out=. --grpc_python_out=. feed.proto
PYTHONPATH=. python examples/grpc_client.py 127.0.0.1:7411 era5.zarr
"""

import queue
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import feed_pb2
import feed_pb2_grpc
import grpc
import numpy as np

PREFETCH = 4


def batches(channel: Any, dataset: str, batch_size: int) -> Iterator[dict[str, Any]]:
    sampling = {"dataset": {"path": dataset}, "shuffle": True}
    requests: queue.Queue[Any] = queue.Queue()
    requests.put(feed_pb2.StreamRequest(start={"sampling": sampling, "batch_size": batch_size}))
    requests.put(feed_pb2.StreamRequest(credit=PREFETCH))
    responses = feed_pb2_grpc.FeedStub(channel).Stream(iter(requests.get, None))
    try:
        header = next(responses).header
        arrays = header.schema.arrays
        sizes = [np.empty(array.sample_shape, array.dtype).nbytes for array in arrays]
        buffers: dict[tuple[int, int], Any] = {}  # by batch and array
        arrived: dict[int, int] = {}  # bytes, by batch

        def rows(batch: int) -> int:
            return int(min(batch_size, header.rows - batch * batch_size))

        def buffer(batch: int, array: int) -> Any:
            if (batch, array) not in buffers:
                buffers[batch, array] = np.empty(rows(batch) * sizes[array], np.uint8)
            return buffers[batch, array]

        for step in range(header.batches):
            while arrived.get(step, 0) < rows(step) * sum(sizes):
                frame = next(responses)
                payload = np.frombuffer(frame.payload, np.uint8)
                for segment in frame.segments:
                    part, payload = np.split(payload, [segment.length])
                    batch, row = divmod(segment.row, batch_size)
                    offset = row * sizes[segment.array] + segment.offset
                    while len(part):  # a segment may run on into later batches
                        room = buffer(batch, segment.array)[offset:][: len(part)]
                        room[:], part = np.split(part, [len(room)])
                        arrived[batch] = arrived.get(batch, 0) + len(room)
                        batch, offset = batch + 1, 0
            requests.put(feed_pb2.StreamRequest(credit=step + 1 + PREFETCH))
            yield {
                array.name: buffer(step, i)
                .view(array.dtype)
                .reshape(rows(step), *array.sample_shape)
                for i, array in enumerate(arrays)
            }
            del arrived[step]
            for i in range(len(arrays)):
                del buffers[step, i]
    finally:
        requests.put(None)
        responses.cancel()


if __name__ == "__main__":
    with grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)]) as daemon:
        for each in batches(daemon, sys.argv[2], batch_size=32):
            print({name: (array.shape, zlib.crc32(array)) for name, array in each.items()})
