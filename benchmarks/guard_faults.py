"""The cost of rejecting an oversized body, and the latency of requests while Redis does not respond."""

import asyncio
import json
import socket
import time
import tracemalloc

import httpx

from modelassay.guard import Guard, GuardMiddleware

BODIES = {
    "Columns": b'{"a":[' + b"1," * 3_999_999 + b'1],"b":[1]}',
    "KServe tensors": json.dumps(
        [{"name": name, "shape": [size], "data": [1] * size} for name, size in (("a", 4_000_000), ("b", 1))],
        separators=(",", ":"),
    ).encode(),
    "Empty objects": b"[" + b"{}," * 2_666_666 + b"{}]",
    "Short strings": b"[" + b'"ab",' * 1_599_999 + b'"ab"]',
    "Short arrays": b"[" + b"[1,2,3]," * 999_998 + b"[1]]",
}
CONCURRENT_REQUEST_COUNT = 200


async def send_empty_response(scope, receive, send):
    """Respond with an empty JSON object, as an ASGI application."""
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": b"{}"})


def create_client(**settings):
    """Return an in-process client for a guard with these settings."""
    application = GuardMiddleware(send_empty_response, Guard(settings, on_alarm=lambda alert, timestamp: None))
    return httpx.AsyncClient(transport=httpx.ASGITransport(application), base_url="http://127.0.0.1")


async def measure_body(name, body):
    """Print the status, CPU time and peak allocation of one request."""
    async with create_client(store=":memory:") as client:
        start_time = time.process_time()
        response = await client.post("/predict", content=body)
        cpu_seconds = time.process_time() - start_time
        tracemalloc.start()
        await client.post("/predict", content=body)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    print(f"| {name} | {response.status_code} | {cpu_seconds:.2f} | {peak_bytes / 1e6:.0f} |", flush=True)


async def measure_unresponsive_store():
    """Print how long concurrent requests take while the store accepts connections but never replies."""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        store = f"redis://127.0.0.1:{listener.getsockname()[1]}"
        async with create_client(store=store, if_store_fails="allow") as client:
            start_time = time.perf_counter()
            requests = (client.post("/predict", json=[[1, 2]]) for _ in range(CONCURRENT_REQUEST_COUNT))
            served_count = sum(response.status_code == 200 for response in await asyncio.gather(*requests))
    print(f"\nRedis does not respond: {served_count} requests served in {time.perf_counter() - start_time:.1f} s.")


async def main():
    """Run both measurements."""
    print("| 8 MB body | Status | CPU s | Peak MB |\n|---|---|---|---|")
    for name, body in BODIES.items():
        await measure_body(name, body)
    await measure_unresponsive_store()


if __name__ == "__main__":
    asyncio.run(main())
