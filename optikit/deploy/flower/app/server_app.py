"""The cloud and its edges. It waits for the clients, trains, and writes the model and the logs."""

import asyncio
import time
from logging import INFO, WARNING
from pathlib import Path

import numpy as np
import torch
from flwr.app import Context
from flwr.common import log
from flwr.serverapp import Grid, ServerApp

from optikit.core.errors import InputError
from optikit.data.names import quoted

from .logs import Logs
from .model import build_model, loss_function
from .nodes import Nodes
from .plan import Arrays, Plan
from .rounds import Federation
from .samples import read_samples
from .training import Learner

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    asyncio.run(Run(grid, context).carry_out())


class Run:
    def __init__(self, grid: Grid, context: Context) -> None:
        config = self._config = context.run_config
        for key in ("global-rounds", "capacity", "min-clients"):
            if type(config[key]) is not int or config[key] < 1:
                raise InputError("should be a whole number, at least 1", key=key)
        self._plan, self._learner = Plan.read(), Learner(build_model(), loss_function)
        self._validation: Arrays | None = None
        if config["validation"]:
            self._validation = read_samples(Path(config["validation"]).expanduser(), self._plan.data)
        self._logs = Logs(Path(config["out"]).expanduser().absolute() / str(context.run_id), self._plan)
        self._nodes = Nodes(grid, self._plan)
        parts = self._plan, self._learner, self._nodes, self._logs
        self._federation = Federation(*parts, config["capacity"], config["deadline"] or None)

    async def carry_out(self) -> None:
        tasks = [asyncio.create_task(self._train()), asyncio.create_task(self._nodes.poll())]
        await next(asyncio.as_completed(tasks))  # polling ends only in an error

    async def _train(self) -> None:
        federation, rounds = self._federation, self._config["global-rounds"]
        await self._wait_for_clients()
        log(INFO, "Training with %d clients, into %s", len(federation.samples), self._logs.folder)
        for number in range(1, rounds + 1):
            await federation.welcome()
            began = time.perf_counter()
            updates = await federation.global_round()
            seconds = time.perf_counter() - began
            scores = await self._scores(number)
            self._logs.end_round(number, seconds, updates, scores)
            shown = "".join(f", {name} {value:.4g}" for name, value in scores.items())
            level = INFO if updates else WARNING
            log(level, "Round %d of %d: %d updates in %.1f s%s", number, rounds, updates, seconds, shown)
            if not np.isfinite(federation.model).all():
                raise ArithmeticError(f"the training diverged in round {number}")
            self._learner.write(federation.model)
            torch.save(self._learner.module.state_dict(), self._logs.folder / "model.pt")
        log(INFO, "Wrote model.pt, timings.csv and rounds.csv into %s", self._logs.folder)

    async def _wait_for_clients(self) -> None:
        clients, until = self._plan.clients, time.monotonic() + self._config["wait"]
        log(INFO, "Waiting for %d clients", len(clients))
        await self._federation.welcome()
        while len(self._nodes.greeted) < len(clients) and time.monotonic() < until:
            await asyncio.sleep(1)
            await self._federation.welcome()
        missing = [name for client, name in enumerate(clients) if client not in self._nodes.node_of]
        if len(clients) - len(missing) < self._config["min-clients"]:
            raise InputError(f"no working node is {quoted(missing, 10)}; lower min-clients to start without")

    async def _scores(self, rounds_done: int) -> dict[str, float]:
        model, every, scores = self._federation.model, self._config["evaluate-every"], {}
        if every and (rounds_done % every == 0 or rounds_done == self._config["global-rounds"]):
            nodes = dict(self._nodes.node_of)
            asked = (self._nodes.ask(node, "evaluate", {}, {"weights": model}) for node in nodes.values())
            replies = zip(nodes, await asyncio.gather(*asked), strict=True)
            if losses := {client: reply[0]["loss"] for client, reply in replies if reply}:
                samples = [self._federation.samples[client] for client in losses]
                scores["train loss"] = float(np.average(list(losses.values()), weights=samples))
        if self._validation:
            validated = self._learner.score(model, self._validation)
            scores |= {f"validation {name}": value for name, value in validated.items()}
        return scores
