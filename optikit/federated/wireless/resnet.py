"""ResNet-18 (He and others, 2016) with the wireless paper's head, as a model factory."""

from torch import Tensor, nn

_STAGE_WIDTHS = (64, 128, 256, 512)
_COLOURS = 3


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs  # the image halves wherever the width doubles
        self.body = nn.Sequential(_normed(inputs, width, 3, stride), nn.ReLU(), _normed(width, width, 3, 1))
        self.shortcut = nn.Identity() if stride == 1 else _normed(inputs, width, 1, stride)

    def forward(self, images: Tensor) -> Tensor:
        summed: Tensor = self.body(images) + self.shortcut(images)
        return summed.relu()


class ResNet18(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        first, last = _STAGE_WIDTHS[0], _STAGE_WIDTHS[-1]
        self.stem = nn.Sequential(_normed(_COLOURS, first, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, padding=1))
        widths = [first, *(width for width in _STAGE_WIDTHS for _ in range(2))]
        self.blocks = nn.Sequential(*map(ResidualBlock, widths, widths[1:]))
        self.head = nn.Sequential(nn.Linear(last, last), nn.ReLU(), nn.Linear(last, outputs))

    def forward(self, images: Tensor) -> Tensor:
        features = self.blocks(self.stem(images.expand(-1, _COLOURS, -1, -1)))  # grey becomes RGB
        outputs: Tensor = self.head(features.mean(dim=(2, 3)))
        return outputs


def resnet18(input_shape: tuple[int, ...], outputs: int) -> nn.Module:
    if len(input_shape) != 3 or input_shape[0] not in (1, _COLOURS):
        raise ValueError(f"it reads grey or RGB images, not inputs of shape {input_shape}")
    return ResNet18(outputs)


def _normed(inputs: int, width: int, kernel: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, width, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(width))
