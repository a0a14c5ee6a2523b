"""A loopback TCP proxy to a test's own server, which can disconnect, stall or terminate TLS."""

import asyncio
import threading
from contextlib import suppress

from tests.services import reserve_port

_CHUNK_BYTES = 1 << 16
_CLOSE_DELAY_SECONDS = 0.05


class Proxy:
    """A proxy from `port` to `target_port`, which the caller sets. `tls` is a server context."""

    def __init__(self, tls=None):
        self.port, self.target_port, self._tls = reserve_port(), None, tls
        self.address = f"127.0.0.1:{self.port}"
        self._loop, self._writers = asyncio.new_event_loop(), set()
        self._forwarding_enabled = asyncio.Event()

    def __enter__(self):
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.accept_connections()
        self.resume_forwarding()
        return self

    def __exit__(self, *_):
        self.drop_connections()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def accept_connections(self):
        """Listen on `port`, at the start or after `drop_connections`."""
        self._server = self._run_coroutine(
            asyncio.start_server(self._handle_connection, "127.0.0.1", self.port, ssl=self._tls)
        )

    def drop_connections(self):
        """Stop listening, and abort every open connection."""

        async def close_server():
            self._server.close()
            for writer in list(self._writers):
                writer.transport.abort()
            await asyncio.sleep(_CLOSE_DELAY_SECONDS)

        self._run_coroutine(close_server())

    def pause_forwarding(self):
        """Keep the connections open, but forward no data until `resume_forwarding`."""
        self._loop.call_soon_threadsafe(self._forwarding_enabled.clear)

    def resume_forwarding(self):
        self._loop.call_soon_threadsafe(self._forwarding_enabled.set)

    def _run_coroutine(self, coroutine):
        """Run `coroutine` on the proxy's event loop, and return its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _handle_connection(self, client_reader, client_writer):
        """Forward one client connection to the target, in both directions."""
        self._writers.add(client_writer)
        with suppress(OSError, EOFError):
            target_reader, target_writer = await asyncio.open_connection(
                "127.0.0.1", self.target_port
            )
            response_task = asyncio.create_task(self._copy_stream(target_reader, client_writer))
            await self._copy_stream(client_reader, target_writer)
            target_writer.close()
            await response_task
        client_writer.close()
        self._writers.discard(client_writer)

    async def _copy_stream(self, reader, writer):
        """Copy bytes from `reader` to `writer` until end of stream, and then close `writer`."""
        with suppress(OSError):
            while chunk := await reader.read(_CHUNK_BYTES):
                await self._forwarding_enabled.wait()
                writer.write(chunk)
                await writer.drain()
        writer.close()
