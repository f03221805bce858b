"""The DDPG agent that the `ddpg` optimizer and the wireless controller share."""

from optikit.rl.agent import Agent, AgentSettings
from optikit.rl.files import load_agent, save_agent

__all__ = ["Agent", "AgentSettings", "load_agent", "save_agent"]
