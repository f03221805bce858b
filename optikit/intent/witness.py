"""A second opinion on which entity a picture shows.

The Transformer is as sure of a panel that it has never seen as of one that it knows. A linear fit to the
known panels is not: for a stranger, it lands between the entities.
"""

import torch
from torch import Tensor

_RIDGE = 0.03
_MAX_PICTURES = 4000
_NEAR = 0.45  # on generated gauges, this keeps nine in ten known ones and stops nine in ten strangers


def fit_witness(pictures: Tensor, entities: Tensor) -> Tensor:
    """Ridge regression from flattened features to the entities shown. The last row is the bias."""
    every = 1 + len(pictures) // _MAX_PICTURES
    pictures, entities = pictures[::every], entities[::every]
    centred, width = pictures - pictures.mean(dim=0), pictures.shape[1]
    kernel = centred @ centred.T / width + _RIDGE * torch.eye(len(centred))
    weights = centred.T @ torch.linalg.solve(kernel, entities - entities.mean(dim=0)) / width
    return torch.cat([weights, (entities.mean(dim=0) - pictures.mean(dim=0) @ weights)[None]])


def agrees(witness: Tensor, picture: Tensor, entities: Tensor) -> bool:
    return bool((picture @ witness[:-1] + witness[-1] - entities).norm() <= _NEAR)
