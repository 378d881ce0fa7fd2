"""A four-layer network that trains from random weights in seconds."""

from torch import Tensor, nn

from reid_toolkit.modeling.backbones.base import Backbone, Pretrained
from reid_toolkit.options import PositiveInt
from reid_toolkit.registry import BACKBONES


@BACKBONES.register("small_cnn")
class SmallCNN(Backbone):
    """The backbone of the demo and the tests. It has no pretrained weights.

    Args:
        width: Channels of the first layer. The last has four times as many.
    """

    def __init__(self, pretrained: Pretrained, width: PositiveInt = 32) -> None:
        super().__init__()
        self.stem = nn.Sequential(*_build_layer(3, width, stride=2))
        self.body = nn.Sequential(
            *_build_layer(width, 2 * width, stride=2),
            *_build_layer(2 * width, 4 * width, stride=2),
            *_build_layer(4 * width, 4 * width, stride=1),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.body(self.stem(images))


def _build_layer(in_channels: int, out_channels: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)]
