"""Asynchronous and strategy-aware federated training, and the verification of strategies by it."""

from optikit.federated.asynchronous.verification import Verdict, verify_strategy

__all__ = ["Verdict", "verify_strategy"]
