"""Training the controller on the clock alone, where a round takes microseconds."""

import math
from collections.abc import Callable
from dataclasses import replace

from optikit.core.randomness import generator
from optikit.core.values import whole_number
from optikit.federated.wireless.controller import Controller, decode_action
from optikit.federated.wireless.simulation import settle, simulate
from optikit.federated.wireless.system import Action, Observation, System
from optikit.rl import AgentSettings

VERSION = 1  # names kept controllers: raise it with any change to what is learnt here
DEFAULT_UPDATES = 3000
MAX_UPDATES = 10_000_000

# No action changes a later round's reward, so there is nothing to discount.
SETTINGS = AgentSettings(discount=0, batch_size=64, noise=0.25, memory=20_000, saturation_penalty=1e-3)
_EPISODE_ROUNDS = 20
_UPDATES_PER_EPISODE = 5


def pretrain_controller(
    system: System,
    *,
    updates: int = DEFAULT_UPDATES,
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
) -> Controller:
    """A `Controller` trained for the published reward, on channels that no training seed can draw.

    It has never seen a loss, and does not read one.

    Args:
        system: A wireless objective's `system()`.
        updates: How many updates the agent gets.
        seed: Drives its weights, its exploration and those channels.
        progress: A function that is told how many updates are done.
    """
    updates = whole_number("updates", updates, least=1, most=MAX_UPDATES)
    seed = whole_number("seed", seed, least=0)
    system = system.with_bound_reward()
    controller = Controller.untrained(system, seed=seed, settings=SETTINGS)
    episodes = generator(seed, "pretraining")
    for done in range(0, updates, _UPDATES_PER_EPISODE):
        episode = replace(system, seed=2**63 + int(episodes.integers(2**62)))
        simulate(episode, lambda seen: _explore(controller, seen), rounds=_EPISODE_ROUNDS)
        controller.agent.learn(batch := min(_UPDATES_PER_EPISODE, updates - done))
        if progress:
            progress(done + batch)
    return controller


def _explore(controller: Controller, seen: Observation) -> Action:
    """Act with noise, and remember how that compares with a plain action on the same channels.

    A deep fade costs far more than a poor choice does. The logarithm of the ratio ranks a round's actions
    as the reward does, and spares the critic from having to learn the fades first.
    """
    agent, state = controller.agent, controller.state(seen)
    outputs = agent.act(state)
    action = decode_action(outputs, seen)
    plain = decode_action(0 * outputs, seen)
    own, usual = (settle(seen, each, "policy", math.nan).reward for each in (action, plain))
    agent.remember(state, outputs, math.log(usual / own), state, done=True)
    return action
