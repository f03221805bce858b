"""What a protocol refuses before it trains. Compiled code checks no bounds, so it relies on these."""

from collections.abc import Sequence

from optikit.core.errors import InputError
from optikit.data.samples import FederatedData, Samples


def check_data(data: FederatedData) -> None:
    for client, rows in enumerate(data.client_rows):
        if not len(rows):
            raise InputError(f"client {client} has no training samples")
        if rows.min() < 0 or rows.max() >= len(data.train):
            raise InputError(f"client {client} holds a row outside the {len(data.train):,} training samples")
    for split, samples in (("training", data.train), ("validation", data.validation), ("test", data.test)):
        _check_samples(samples, split, data)


def check_edges(edge_of: Sequence[int], clients: int) -> None:
    if len(edge_of) != clients or not clients:
        raise InputError(f"the edges hold {len(edge_of)} clients, but the data is dealt to {clients}")
    for expected, edge in enumerate(sorted(set(edge_of))):
        if edge < 0:
            raise InputError(f"client {list(edge_of).index(edge)} is under edge {edge}; edges count from 0")
        if edge != expected:
            raise InputError(f"edge {expected} has no clients")


def _check_samples(samples: Samples, split: str, data: FederatedData) -> None:
    if not len(samples):
        raise InputError(f"there are no {split} samples")
    shapes = samples.inputs.shape[1:], samples.targets.shape
    expected = data.input_shape, (len(samples), data.outputs) if data.classes is None else (len(samples),)
    if shapes != expected:
        raise InputError(f"{split} inputs and targets should have the shapes {expected}, not {shapes}")
    if data.classes is not None and not 0 <= samples.targets.min() <= samples.targets.max() < data.outputs:
        raise InputError(f"{split} targets should be class numbers from 0 to {data.outputs - 1}")
