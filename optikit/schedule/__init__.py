"""How long hierarchical training takes on a deployment, and the upload priority that shortens it."""

from optikit.schedule.bounds import lower_bound
from optikit.schedule.deployment import Deployment
from optikit.schedule.priorities import BestPriority, best_priority, rule_priority
from optikit.schedule.simulator import Bottleneck, attendance, bottlenecks, time_draws, total_time
from optikit.schedule.timelines import Span, timeline

__all__ = [
    "BestPriority",
    "Bottleneck",
    "Deployment",
    "Span",
    "attendance",
    "best_priority",
    "bottlenecks",
    "lower_bound",
    "rule_priority",
    "time_draws",
    "timeline",
    "total_time",
]
