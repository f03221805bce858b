"""How long hierarchical training takes on a deployment, and the upload priority that shortens it."""

from optikit.schedule.bounds import lower_bound
from optikit.schedule.deployment import Deployment
from optikit.schedule.priorities import BestPriority, best_priority, rule_priority
from optikit.schedule.simulator import total_time
from optikit.schedule.timelines import Span, timeline

__all__ = [
    "BestPriority",
    "Deployment",
    "Span",
    "best_priority",
    "lower_bound",
    "rule_priority",
    "timeline",
    "total_time",
]
