"""CycleGAN (Zhu et al., 2017). Another dataset's images, translated to this one's style, are STGDEC's C-images."""

from collections.abc import Callable
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from reid_toolkit import distributed
from reid_toolkit.config import Config
from reid_toolkit.data.loading import read_named_dataset
from reid_toolkit.engine.runtime import Runtime
from reid_toolkit.errors import require
from reid_toolkit.evaluation.frechet import compute_frechet_distance
from reid_toolkit.modeling.gan import build_patch_discriminator, build_resnet_generator
from reid_toolkit.options import NonNegativeFloat, NonNegativeInt, PositiveInt
from reid_toolkit.registry import TASKS
from reid_toolkit.tasks.gan.base import GANTask
from reid_toolkit.tasks.gan.image_pool import ImagePool
from reid_toolkit.tasks.gan.images import BatchLoader, UnlabeledImages

DIRECTIONS = (0, 1)  # source to target, and target to source


@TASKS.register("cyclegan")
class CycleGAN(GANTask):
    """Translates the images of another dataset to the style of DATA.NAME.

    Args:
        source: The dataset to translate: a name, or name=root.
        source_images: Source images to train on. 0: all.
        target_images: Target images to train on. 0: all.
        width: Channels of each network's first layer.
        blocks: Residual blocks in each generator.
        halvings: Stride-2 layers in each discriminator.
        retouch: Whether the generators predict a residual, which a small network learns sooner.
        cycle_weight: Weight of the cycle consistency loss.
        identity_weight: Weight of the identity mapping loss.
        pool_size: Earlier generated images that each discriminator also trains on.
    """

    def __init__(
        self,
        config: Config,
        runtime: Runtime,
        source: str = "viper",
        source_images: NonNegativeInt = 0,
        target_images: NonNegativeInt = 0,
        width: PositiveInt = 64,
        blocks: PositiveInt = 9,
        halvings: PositiveInt = 3,
        retouch: bool = False,
        cycle_weight: NonNegativeFloat = 10.0,
        identity_weight: NonNegativeFloat = 5.0,
        pool_size: PositiveInt = 50,
    ) -> None:
        size = config.INPUT.SIZE
        require(
            size[0] % 4 == size[1] % 4 == 0 and min(size) >= 3 * 2**halvings,
            f"CycleGAN needs an INPUT.SIZE in multiples of 4, of {3 * 2**halvings} or more, not {list(size)}.",
        )
        super().__init__(config, runtime, target_images)
        self.cycle_weight = cycle_weight
        self.identity_weight = identity_weight
        self.source_dataset = read_named_dataset(config, source)
        self.all_sources = UnlabeledImages(config, self.source_dataset, runtime.device)
        source_features = self.embed_for_quality(self.all_sources)
        self.baselines["untranslated source"] = compute_frechet_distance(source_features, self.real_features)

        self.generator = build_resnet_generator(width, blocks, retouch)
        self.reverse = build_resnet_generator(width, blocks, retouch)
        self.discriminators = nn.ModuleList(build_patch_discriminator(width, halvings) for _ in DIRECTIONS)
        self.pools = nn.ModuleList(ImagePool(pool_size, size) for _ in DIRECTIONS)
        self.finish_setup()
        generator_parameters = chain(self.generator.parameters(), self.reverse.parameters())
        self.optimizers = [
            torch.optim.Adam(parameters, config.SOLVER.LR, (0.5, 0.999), fused=True)
            for parameters in (generator_parameters, self.discriminators.parameters())
        ]
        self.translate = [self._wrap(network) for network in (self.generator, self.reverse)]
        self.discriminate = [self._wrap(network) for network in self.discriminators]
        training_sources = UnlabeledImages(config, self.source_dataset, runtime.device, max_count=source_images)
        self.loaders = [BatchLoader(config, training_sources, stream=0), BatchLoader(config, self.real, stream=1)]
        self.step_index = torch.zeros((), dtype=torch.int64, device=runtime.device)

    def load_batch(self, step: int) -> None:
        self.step_index.fill_(step)
        for loader in self.loaders:
            loader.load(step)

    def run_step(self) -> dict[str, Tensor]:
        generator_optimizer, discriminator_optimizer = self.optimizers
        inputs = [loader.gather() for loader in self.loaders]
        reals = inputs[::-1]  # real images in the style that each direction produces
        fakes = [self.translate[direction](inputs[direction]) for direction in DIRECTIONS]

        def compute_generator_loss(direction: int) -> Tensor:
            return compute_lsgan_loss(self.discriminate[direction](fakes[direction]), 1)

        def compute_cycle_loss(direction: int) -> Tensor:
            return F.l1_loss(self.translate[1 - direction](fakes[direction]).float(), inputs[direction])

        def compute_identity_loss(direction: int) -> Tensor:
            return F.l1_loss(self.translate[direction](reals[direction]).float(), reals[direction])

        def compute_discriminator_loss(direction: int) -> Tensor:
            all_fakes = distributed.all_gather(fakes[direction].detach().float())
            pooled_fakes = self.pools[direction](all_fakes, self.step_index)[self.loaders[direction].shard]
            real_loss = compute_lsgan_loss(self.discriminate[direction](reals[direction]), 1)
            return real_loss + compute_lsgan_loss(self.discriminate[direction](pooled_fakes), 0)

        losses = {
            "generator": _sum_directions(compute_generator_loss),
            "cycle": self.cycle_weight * _sum_directions(compute_cycle_loss),
            "identity": self.identity_weight * _sum_directions(compute_identity_loss),
        }
        self.runtime.update(generator_optimizer, torch.stack(list(losses.values())).sum())
        discriminator_loss = _sum_directions(compute_discriminator_loss) / 2
        self.runtime.update(discriminator_optimizer, discriminator_loss)
        return losses | {"discriminator": discriminator_loss}

    def generate(self, start: int, image_count: int) -> Tensor:
        """Translates every source image once, and then again with augmentation."""
        pass_indices, indices = np.divmod(np.arange(start, start + image_count), len(self.all_sources))
        is_repeat = torch.tensor(pass_indices > 0, device=self.runtime.device).view(-1, 1, 1, 1)
        augmented_images = self.all_sources.read(indices, augmented=True)
        return self.generator(augmented_images.where(is_repeat, self.all_sources.read(indices)))

    def make_sample_grid(self) -> Tensor:
        """Returns rows of source images, translations and reconstructions."""
        sources = self.all_sources.read_first(16)
        translations = self.generator(sources)
        return torch.stack([sources, translations, self.reverse(translations)])

    def _wrap(self, network: nn.Module) -> Callable[[Tensor], Tensor]:
        return self.runtime.wrap_for_training(network, self.batch_size, manual_all_reduce=True)


def compute_lsgan_loss(scores: Tensor, target: float) -> Tensor:
    """Returns the mean squared difference between a discriminator's `scores` and `target`."""
    return (scores.float() - target).square().mean()


def _sum_directions(compute_loss: Callable[[int], Tensor]) -> Tensor:
    return compute_loss(0) + compute_loss(1)
