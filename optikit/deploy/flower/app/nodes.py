"""The SuperNodes as the server sees them: who is which client, and what each exchange took."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from logging import WARNING
from typing import Any

from flwr.app import Message
from flwr.common import log
from flwr.serverapp import Grid

from .logs import Timing
from .plan import Arrays, Plan
from .records import pack, unpack
from .schedule import Channel

_POLL_SECONDS = 0.2

Reply = tuple[dict[str, Any], Arrays]


@dataclass(frozen=True)
class Result:
    client: int
    samples: int
    update: Arrays
    timing: Timing


class Nodes:
    def __init__(self, grid: Grid, plan: Plan) -> None:
        self._grid, self._plan = grid, plan
        self._awaited: dict[str, asyncio.Future[Message]] = {}  # by the id of the message to be answered
        self._latest: dict[int, asyncio.Future[Message]] = {}  # by node
        self._complaints: dict[int, str] = {}
        self.greeted: set[int] = set()
        self.node_of: dict[int, int] = {}  # by client

    async def poll(self) -> None:
        """Hands out replies for as long as the run lasts."""
        while True:
            for reply in self._grid.pull_messages(list(self._awaited)) if self._awaited else ():
                self._awaited.pop(reply.metadata.reply_to_message_id).set_result(reply)
            await asyncio.sleep(_POLL_SECONDS)

    async def greet(self, order: Mapping[str, Any], given: Arrays) -> list[Result]:
        """Each new node trains once on trial, which tells who it is and that its data is fit."""
        new = sorted(set(self._grid.get_node_ids()) - self.greeted)
        self.greeted.update(new)
        results = await asyncio.gather(*(self.exchange(node, order, given, None) for node in new))
        self.node_of |= {result.client: node for node, result in zip(new, results, strict=True) if result}
        return list(filter(None, results))

    async def exchange(
        self, node: int, order: Mapping[str, Any], given: Arrays, channel: Channel | None
    ) -> Result | None:
        """None if the node fails or is gone. With a channel, it keeps its update until its turn."""
        sent = time.time()
        if (trained := await self.ask(node, "train", {**order, "upload": channel is None}, given)) is None:
            return None
        (facts, update), heard = trained, time.time()
        computing = facts["step-time"] * self._plan.steps(facts["samples"])
        travelling = max(heard - sent - computing, 0)
        if channel is None:  # the node's clock only splits the two ways; their sum is the server's measure
            upload = min(max(heard - facts["finished"], 0), travelling)
            download = travelling - upload
        else:
            async with channel:
                called = time.time()
                if (uploaded := await self.ask(node, "query.upload", {}, {})) is None:
                    return None
            update, upload, download = uploaded[1], time.time() - called, travelling
        sizes = (sum(each.nbytes for each in arrays.values()) for arrays in (update, given))
        timing = Timing(facts["step-time"], upload, download, *sizes)
        return Result(facts["client"], facts["samples"], update, timing)

    async def ask(self, node: int, kind: str, facts: Mapping[str, Any], arrays: Arrays) -> Reply | None:
        if node in self._latest:  # work that came too late is finished first, so that none piles up
            await asyncio.shield(self._latest[node])
        ids = list(filter(None, self._grid.push_messages([Message(pack(facts, arrays), node, kind)])))
        if not ids:
            self._complain(node, "it is not connected")
            return None
        self._latest[node] = self._awaited[ids[0]] = asyncio.get_running_loop().create_future()
        reply = await asyncio.shield(self._latest[node])
        if reply.has_error():
            self._complain(node, reply.error.reason)
            return None
        return unpack(reply)

    def _complain(self, node: int, reason: str) -> None:
        if self._complaints.get(node) != reason:
            self._complaints[node] = reason
            names = [f'"{self._plan.clients[client]}"' for client, own in self.node_of.items() if own == node]
            log(WARNING, "Going on without %s: %s", names[0] if names else f"node {node}", reason)
