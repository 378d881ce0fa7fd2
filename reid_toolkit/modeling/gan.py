"""DCGAN's and CycleGAN's networks. Images are [N, 3, H, W], in [-1, 1]."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from reid_toolkit.errors import require

NOISE_DIM = 100
DCGAN_STRIDE = 16


def build_dcgan_generator(size: tuple[int, int], width: int, kernel: int) -> nn.Module:
    """Maps noise [N, NOISE_DIM] to images of `size`. The last hidden layer has `width` channels."""
    map_height, map_width = _compute_dcgan_map_size(size)
    layers: list[nn.Module] = [
        nn.Linear(NOISE_DIM, 8 * width * map_height * map_width),
        _Unflatten((8 * width, map_height, map_width)),
    ]
    for in_channels, out_channels in pairwise([8 * width, 4 * width, 2 * width, width, 3]):
        upsampling = nn.ConvTranspose2d(in_channels, out_channels, kernel, 2, (kernel - 1) // 2, kernel % 2)
        layers += [nn.BatchNorm2d(in_channels), nn.ReLU(True), upsampling]
    return _initialize_weights(nn.Sequential(*layers, nn.Tanh()))


def build_dcgan_discriminator(size: tuple[int, int], width: int, kernel: int) -> nn.Module:
    """Maps images of `size` to logits [N, 1]. The first layer has `width` channels."""
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise([3, width, 2 * width, 4 * width, 8 * width]):
        norm = nn.BatchNorm2d(out_channels) if layers else nn.Identity()
        layers += [nn.Conv2d(in_channels, out_channels, kernel, 2, (kernel - 1) // 2), norm, nn.LeakyReLU(0.2, True)]
    map_height, map_width = _compute_dcgan_map_size(size)
    return _initialize_weights(nn.Sequential(*layers, nn.Flatten(), nn.Linear(8 * width * map_height * map_width, 1)))


def build_resnet_generator(width: int, block_count: int, is_residual: bool = False) -> nn.Module:
    """CycleGAN's generator, with `width` channels in its first layer and `block_count` residual blocks."""

    def build_stage(convolution: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
        return [convolution, _build_instance_norm(convolution.out_channels), nn.ReLU(True)]

    network = nn.Sequential(
        *build_stage(_build_reflection_conv(3, width, 7)),
        *build_stage(nn.Conv2d(width, 2 * width, 3, 2, 1)),
        *build_stage(nn.Conv2d(2 * width, 4 * width, 3, 2, 1)),
        *(_ResidualBlock(4 * width) for _ in range(block_count)),
        *build_stage(nn.ConvTranspose2d(4 * width, 2 * width, 3, 2, 1, 1)),
        *build_stage(nn.ConvTranspose2d(2 * width, width, 3, 2, 1, 1)),
        _build_reflection_conv(width, 3, 7),
        nn.Tanh(),
    )
    return _initialize_weights(ResidualGenerator(network) if is_residual else network)


def build_patch_discriminator(width: int, halvings: int) -> nn.Module:
    """PatchGAN, with `width` channels in its first layer. With three `halvings`, each score sees 70 x 70 pixels."""
    channels = [3, *(width * 2**depth for depth in range(halvings + 1))]
    layers: list[nn.Module] = []
    for depth, (in_channels, out_channels) in enumerate(pairwise(channels)):
        norm = _build_instance_norm(out_channels) if depth else nn.Identity()
        stride = 2 if depth < halvings else 1
        layers += [nn.Conv2d(in_channels, out_channels, 4, stride, 1), norm, nn.LeakyReLU(0.2, True)]
    return _initialize_weights(nn.Sequential(*layers, nn.Conv2d(channels[-1], 1, 4, 1, 1)))


class ResidualGenerator(nn.Module):
    """Adds the output of `network` to its input, which a small network learns far sooner than the whole image."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.filter = _build_reflection_conv(3, 3, 5)  # for a camera's blur, contrast and tint

    def forward(self, images: Tensor) -> Tensor:
        return (images + self.filter(images) + self.network(images)).clamp(-1, 1)


class _ResidualBlock(nn.Sequential):
    def __init__(self, channels: int) -> None:
        super().__init__(
            _build_reflection_conv(channels, channels, 3),
            _build_instance_norm(channels),
            nn.ReLU(True),
            _build_reflection_conv(channels, channels, 3),
            _build_instance_norm(channels),
        )

    def forward(self, feature_map: Tensor) -> Tensor:
        return feature_map + super().forward(feature_map)


class _Unflatten(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, features: Tensor) -> Tensor:
        return features.unflatten(1, self.shape).contiguous(memory_format=torch.channels_last)


def _build_reflection_conv(in_channels: int, out_channels: int, kernel: int) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel, padding=kernel // 2, padding_mode="reflect")


def _build_instance_norm(channels: int) -> nn.Module:
    return nn.GroupNorm(channels, channels, affine=False)  # InstanceNorm2d's result, without leaving channels-last


def _compute_dcgan_map_size(size: tuple[int, int]) -> tuple[int, int]:
    require(
        size[0] % DCGAN_STRIDE == size[1] % DCGAN_STRIDE == 0,
        f"DCGAN needs an INPUT.SIZE in multiples of {DCGAN_STRIDE}, not {list(size)}.",
    )
    return size[0] // DCGAN_STRIDE, size[1] // DCGAN_STRIDE


def _initialize_weights(network: nn.Module) -> nn.Module:
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return network
