"""Federated rounds over a fading radio link: quantized updates, a shared band, and their policies.

Attributes:
    Policy: The type of a function from an `Observation` to an `Action`.
"""

from optikit.federated.quantizer import levels_for, quantize, upload_bits
from optikit.federated.wireless.controller import Controller
from optikit.federated.wireless.policies import exact_optimum
from optikit.federated.wireless.pretraining import pretrain_controller
from optikit.federated.wireless.simulation import simulate
from optikit.federated.wireless.system import Action, Observation, Outcome, Policy, convergence_bound

__all__ = [
    "Action",
    "Controller",
    "Observation",
    "Outcome",
    "Policy",
    "convergence_bound",
    "exact_optimum",
    "levels_for",
    "pretrain_controller",
    "quantize",
    "simulate",
    "upload_bits",
]
