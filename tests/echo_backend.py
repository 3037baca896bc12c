#!/usr/bin/python3
"""A backend that knows nothing of the gateway: it echoes each message, and appends it to a file."""

import argparse
import asyncio
import os
import resource
from typing import Any

from websockets.exceptions import ConnectionClosed
from websockets.server import serve


async def main(protocol: str, port: int, journal: int) -> None:
    async def echo_lines(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while line := await reader.readline():
                os.write(journal, line)
                writer.write(line)
        except ConnectionError:
            pass
        writer.close()

    async def echo_messages(connection: Any) -> None:
        async for message in connection:
            os.write(journal, message.encode() + b"\n")
            try:
                await connection.send(message)
            except ConnectionClosed:
                pass

    if protocol == "line":
        await asyncio.start_server(echo_lines, "127.0.0.1", port, backlog=4096)
    else:
        await serve(echo_messages, "127.0.0.1", port, backlog=4096)
    await asyncio.Future()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", choices=["line", "websocket"])
    parser.add_argument("port", type=int)
    parser.add_argument("journal")
    arguments = parser.parse_args()
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    file = os.open(arguments.journal, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    asyncio.run(main(arguments.protocol, arguments.port, file))
