"""Asynchronous and strategy-aware federated training, and the verification of strategies by it."""
