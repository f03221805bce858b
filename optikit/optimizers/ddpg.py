"""DDPG as a black-box optimizer: an action moves the best configuration, and the reward is the improvement.

A few hundred transitions teach DDPG nothing. So one small agent steers each coordinate on its own, from what
the search so far says about that coordinate, and every evaluation yields a transition for each.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from optikit.core.evaluation import Evaluation
from optikit.optimizers.base import Optimizer
from optikit.optimizers.population import best_first
from optikit.optimizers.problem import Problem
from optikit.rl import Agent, AgentSettings
from optikit.rl.agent import Width, one_thread
from optikit.space import Params
from optikit.space.dimensions import Units

FOUNDERS = 10
FIRST_RADIUS, LARGEST_RADIUS = 0.4, 0.5
WANTED_SUCCESS_RATE = 0.3
HEADING_RATE = 0.3
LONGEST_HISTORY = 200
WORST_SHORTFALL = 10.0
MIRROR = np.array([-1, -1, -1, 1])  # a state as it would be with the coordinate's axis reversed


class Ddpg(Optimizer):
    class Settings(Optimizer.Settings):
        moves: int = Field(default=4, ge=2, le=1000)  # candidates proposed at once
        updates: int = Field(default=4, ge=0, le=10_000)  # after each batch; 0 switches learning off
        hidden_sizes: tuple[Width, ...] = Field(default=(8,), max_length=8)
        actor_rate: float = Field(default=0.03, ge=0, le=1)
        critic_rate: float = Field(default=0.01, ge=0, le=1)
        discount: float = Field(default=0.3, ge=0, le=1)
        target_rate: float = Field(default=0.05, gt=0, le=1)
        noise: float = Field(default=0.4, gt=0, le=100)
        batch_size: int = Field(default=256, ge=1, le=100_000)
        memory: int = Field(default=10_000, ge=1, le=1_000_000)
        saturation_penalty: float = Field(default=0.1, ge=0, le=100)

    settings: Settings

    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__(problem, settings)
        width = self.space.width
        agent_settings = AgentSettings(**settings.model_dump(exclude={"moves", "updates"}), layer_norm=False)
        self.agent = Agent(len(MIRROR), 1, agent_settings, self.rng)
        self.history: deque[tuple[Units, Evaluation]] = deque(maxlen=min(8 * width + 8, LONGEST_HISTORY))
        self.position, self.result = np.full(width, 0.5), Evaluation(None)  # the best so far
        self.radius = FIRST_RADIUS  # how far an action of 1 moves a coordinate
        self.heading = np.zeros(width)  # the fading mean of the actions that improved
        self._vacancies = problem.population(FOUNDERS)
        self._proposed = self._actions = self._states = np.empty((0, width))

    def propose(self) -> list[Params]:
        moves, width = self.settings.moves, self.space.width
        if self._vacancies:
            self._proposed = self.rng.random((self._vacancies, width))
        else:
            self._actions = self.agent.act(np.tile(self._states, (moves, 1))).reshape(moves, width)
            self._proposed = (self.position + self.radius * self._actions).clip(0, 1)
        return self.space.decode_rows(self._proposed)

    def observe(self, evaluations: Sequence[Evaluation]) -> None:
        if self._vacancies:
            return self._found(self._proposed, evaluations)
        self.step(evaluations)
        before, self._states = self._states, self.states()
        return self.learn(before, rewards(evaluations), self._states)

    def adopt(self, params: Sequence[Params], evaluations: Sequence[Evaluation]) -> None:
        kept = best_first(evaluations)[:LONGEST_HISTORY][::-1]
        self._found(np.array([self.space.encode(params[i]) for i in kept]), [evaluations[i] for i in kept])

    def states(self) -> Units:
        """A row for each coordinate: the slope by the last trials and by all, the heading, the progress."""
        offsets = np.array([position for position, _ in self.history]) - self.position
        results = [result for _, result in self.history]
        last = slice(-2 * self.space.width - 4, None)
        slopes = [downhill(offsets[last], results[last]), downhill(offsets, results)]
        return np.column_stack([*slopes, self.heading, np.full(self.space.width, self.progress())])

    def step(self, evaluations: Sequence[Evaluation]) -> None:
        """Go to the best move unless it is worse, and adapt the radius to how many were not."""
        self.history.extend(zip(self._proposed, evaluations, strict=True))
        successes = sum(one.value is not None and one.rank <= self.result.rank for one in evaluations)
        radius = self.radius * math.exp((successes / len(evaluations) - WANTED_SUCCESS_RATE) / 2)
        least = FIRST_RADIUS * (1 - self.progress()) ** 4  # keeps an early search out of the nearest dip
        self.radius = min(max(radius, least, 1e-12), LARGEST_RADIUS)
        if successes:
            best = best_first(evaluations)[0]
            self.position, self.result = self._proposed[best], evaluations[best]
            self.heading += HEADING_RATE * (self._actions[best] / self.settings.noise - self.heading)

    def learn(self, before: Units, earned: Units, after: Units) -> None:
        """Every coordinate of a move shares its reward, and so does its mirror image."""
        before, after = np.tile(before, (len(earned), 1)), np.tile(after, (len(earned), 1))
        actions, earned = self._actions.reshape(-1, 1), np.repeat(earned, self.space.width)
        self.agent.remember(before, actions, earned, after)
        self.agent.remember(before * MIRROR, -actions, earned, after * MIRROR)
        self.agent.learn(self.settings.updates)

    def _found(self, positions: Units, evaluations: Sequence[Evaluation]) -> None:
        """Random points are drawn until there are enough, and one of them has a value."""
        self.history.extend(zip(positions, evaluations, strict=True))
        best = best_first(evaluations)[0]
        if evaluations[best].rank < self.result.rank:
            self.position, self.result = positions[best], evaluations[best]
        can_move = self.result.value is not None and self.space.width > 0
        self._vacancies = max(self._vacancies - len(evaluations), 0 if can_move else self.settings.moves)
        if can_move:
            self._states = self.states()


def shortfalls(results: Sequence[Evaluation]) -> Units:
    """How far each lies above the best, where the median lies at 1. It ignores the objective's scale.

    A failed or infeasible result counts as far above. While none is feasible, violations stand in for values.
    """
    violations, values = np.array([result.rank for result in results]).T
    costs = np.where(violations == 0, values, np.inf) if violations.min() == 0 else violations
    known = np.isfinite(costs)
    gaps = np.full(len(costs), WORST_SHORTFALL)
    if known.any():
        above = costs[known] / 4 - costs[known].min() / 4  # in quarters, so that huge values cannot overflow
        with np.errstate(over="ignore"):
            gaps[known] = np.minimum(above / (np.median(above) or above.max() or 1), WORST_SHORTFALL)
    return gaps


def rewards(evaluations: Sequence[Evaluation]) -> Units:
    """Each move's improvement, less the batch's mean and over its spread, as improvements keep shrinking."""
    improvements = -shortfalls(evaluations)
    return (improvements - improvements.mean()) / (improvements.std() or 1)  # type: ignore[no-any-return]


def downhill(offsets: Units, results: Sequence[Evaluation]) -> Units:
    """Where a round bowl fitted to these trials falls from the best point, with a mean square of 1."""
    offsets = offsets / (np.abs(offsets).max() or 1)
    gaps = shortfalls(results)
    terms = np.column_stack([offsets, np.square(offsets).mean(axis=1), np.ones(len(gaps))])
    weights = 1 / (1 + gaps)  # the good trials matter most
    with one_thread():
        slope = np.linalg.lstsq(terms * weights[:, None], gaps * weights, rcond=1e-6)[0][:-2]
    return -slope / max(math.sqrt(np.square(slope).mean()), 1e-9)
