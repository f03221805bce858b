"""What training fits: a Transformer over the modalities that are present, and a linear probe for pictures."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from optikit.intent.encoders import Modality

Features = Mapping[Modality, Tensor]  # each (steps, width of its encoder)

_RIDGE = 0.03
_MAX_PICTURES = 4000
_NEAR = 0.45  # on generated gauges, this keeps nine in ten known ones and stops nine in ten strangers


class Projection(nn.Module):
    """z = W x + b on standardised features. The bias also tells the Transformer which modality this is."""

    mean: Tensor
    spread: Tensor

    def __init__(self, source_width: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(source_width))
        self.register_buffer("spread", torch.ones(source_width))
        self.linear = nn.Linear(source_width, width)

    def calibrate(self, steps: Tensor) -> None:
        spread, mean = torch.std_mean(steps.float(), dim=0, correction=0)
        self.mean.copy_(mean)
        self.spread.copy_(spread + 0.1 * spread.mean() + 1e-6)

    def standardised(self, steps: Tensor) -> Tensor:
        return (steps.float() - self.mean) / self.spread

    def forward(self, steps: Tensor) -> Tensor:
        projected: Tensor = self.linear(nn.functional.dropout(self.standardised(steps), 0.2, self.training))
        return projected


class AlignmentNetwork(nn.Module):
    """Each slot has a learned query that attends to all inputs, and gives a logit for each of its labels."""

    def __init__(self, sources: Mapping[Modality, int], slot_sizes: Sequence[int], width: int, layers: int):
        super().__init__()
        self.projections = nn.ModuleDict({name: Projection(size, width) for name, size in sources.items()})
        self.queries = nn.Parameter(torch.randn(len(slot_sizes), width))
        layer = nn.TransformerEncoderLayer(
            width, 4, 2 * width, dropout=0.0, batch_first=True, norm_first=True
        )
        self.fusion = nn.TransformerEncoder(layer, layers, nn.LayerNorm(width), enable_nested_tensor=False)
        self.labels = nn.Linear(width, sum(slot_sizes))
        self._slot_of_label = [slot for slot, size in enumerate(slot_sizes) for _ in range(size)]

    def projection(self, modality: Modality) -> Projection:
        projection = self.projections[modality]
        assert isinstance(projection, Projection)
        return projection

    def forward(self, batch: Sequence[Features]) -> Tensor:
        rows: list[list[Tensor]] = [[self.queries] for _ in batch]
        for modality in dict.fromkeys(modality for features in batch for modality in features):
            present = {row: features[modality] for row, features in enumerate(batch) if modality in features}
            projected = self.projections[modality](torch.cat(list(present.values())))
            for row, steps in zip(present, projected.split(list(map(len, present.values()))), strict=True):
                rows[row].append(steps)
        joined = [torch.cat(parts) for parts in rows]
        steps = pad_sequence(joined, batch_first=True)
        padding = torch.arange(steps.shape[1]) >= torch.tensor(list(map(len, joined)))[:, None]
        fused: Tensor = self.fusion(steps, src_key_padding_mask=padding)
        return (fused[:, self._slot_of_label] * self.labels.weight).sum(dim=2) + self.labels.bias


def fit_entity_probe(pictures: Tensor, entities: Tensor) -> Tensor:
    """Ridge regression from flattened features to the entities shown. The last row is the bias.

    The Transformer is as sure of a panel that it has never seen as of one that it knows. This fit is not:
    for a stranger, it lands between the entities.
    """
    every = 1 + len(pictures) // _MAX_PICTURES
    pictures, entities = pictures[::every], entities[::every]
    centred, width = pictures - pictures.mean(dim=0), pictures.shape[1]
    kernel = centred @ centred.T / width + _RIDGE * torch.eye(len(centred))
    weights = centred.T @ torch.linalg.solve(kernel, entities - entities.mean(dim=0)) / width
    return torch.cat([weights, (entities.mean(dim=0) - pictures.mean(dim=0) @ weights)[None]])


def probe_agrees(probe: Tensor, picture: Tensor, entities: Tensor) -> bool:
    return bool((picture @ probe[:-1] + probe[-1] - entities).norm() <= _NEAR)
