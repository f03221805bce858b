"""A very small CNN for surface textures, as a model factory.

A client that holds two classes and restarts Adam each round moves every weight by about the same amount,
towards its own classes. A plain CNN can spend that on biases and overall scale, and learns little. Here there
are no biases, filters have unit length and features are centred, so a step changes which patterns are sought.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEAST_SIDE = 8
_FAINTEST_RESPONSE = 0.01


class TextureNet(nn.Module):
    """Two strided convolutions; the logarithm of each filter's mean response; a linear head."""

    def __init__(self, channels: int, width: int, outputs: int) -> None:
        super().__init__()
        self.fine = nn.Conv2d(channels, width, 4, bias=False)
        self.coarse = nn.Conv2d(width, 2 * width, 3, bias=False)
        self.head = nn.Linear(3 * width, outputs, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        fine = _responses(images, _centred(self.fine.weight))  # such filters are blind to brightness
        coarse = _responses(_centred(fine), self.coarse.weight)
        strengths = torch.cat([fine.mean(dim=(2, 3)), coarse.mean(dim=(2, 3))], dim=1)
        features = torch.log(strengths + _FAINTEST_RESPONSE)
        outputs: Tensor = self.head(functional.layer_norm(features, features.shape[1:]))
        return outputs


def texture_net(input_shape: tuple[int, ...], outputs: int, hidden_size: int) -> nn.Module:
    if len(input_shape) != 3 or min(input_shape[1:]) < _LEAST_SIDE:
        raise ValueError(
            f"it reads images of {_LEAST_SIDE} pixels or more, not inputs of shape {input_shape}"
        )
    return TextureNet(input_shape[0], hidden_size, outputs)


def _centred(planes: Tensor) -> Tensor:
    return planes - planes.mean(dim=(2, 3), keepdim=True)


def _responses(planes: Tensor, filters: Tensor) -> Tensor:
    unit_filters = functional.normalize(filters.flatten(1)).view_as(filters)
    return functional.conv2d(planes, unit_filters, stride=2).abs()
