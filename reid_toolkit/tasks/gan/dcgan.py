"""DCGAN (Radford et al., 2016), whose samples are STGDEC's D-images."""

import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.config import Config
from reid_toolkit.engine.runtime import Runtime
from reid_toolkit.modeling.gan import NOISE_DIM, build_dcgan_discriminator, build_dcgan_generator
from reid_toolkit.options import PositiveInt, Share
from reid_toolkit.registry import TASKS
from reid_toolkit.tasks.gan.base import GANTask
from reid_toolkit.tasks.gan.images import BatchLoader


@TASKS.register("dcgan")
class DCGAN(GANTask):
    """Generates images from noise.

    Args:
        width: Channels of the generator's last hidden layer and the discriminator's first.
        kernel: Kernel size of every convolution.
        generator_updates: Generator updates for each discriminator update.
        betas: Adam's betas.
    """

    def __init__(
        self,
        config: Config,
        runtime: Runtime,
        width: PositiveInt = 64,
        kernel: PositiveInt = 5,
        generator_updates: PositiveInt = 2,
        betas: tuple[Share, Share] = (0.5, 0.99),
    ) -> None:
        super().__init__(config, runtime)
        self.generator_updates = generator_updates
        self.generator = build_dcgan_generator(config.INPUT.SIZE, width, kernel)
        self.discriminator = build_dcgan_discriminator(config.INPUT.SIZE, width, kernel)
        self.finish_setup()
        self.optimizers = [
            torch.optim.Adam(network.parameters(), config.SOLVER.LR, betas, fused=True)
            for network in (self.generator, self.discriminator)
        ]
        self.run_generator = runtime.wrap_for_training(self.generator, self.batch_size, manual_all_reduce=True)
        self.discriminate = runtime.wrap_for_training(self.discriminator, self.batch_size, manual_all_reduce=True)
        self.loader = BatchLoader(config, self.real)

    def load_batch(self, step: int) -> None:
        self.loader.load(step)

    def run_step(self) -> dict[str, Tensor]:
        generator_optimizer, discriminator_optimizer = self.optimizers
        real = self.loader.gather()
        noise = self.sample_noise(self.batch_size)[self.loader.shard]
        fake = self.run_generator(noise)
        real_loss = F.softplus(-self.discriminate(real).float()).mean()
        discriminator_loss = real_loss + F.softplus(self.discriminate(fake.detach()).float()).mean()
        self.runtime.update(discriminator_optimizer, discriminator_loss)
        for update in range(self.generator_updates):
            if update:
                fake = self.run_generator(noise)
            generator_loss = F.softplus(-self.discriminate(fake).float()).mean()
            self.runtime.update(generator_optimizer, generator_loss)
        return {"discriminator": discriminator_loss, "generator": generator_loss}

    def sample_noise(self, image_count: int) -> Tensor:
        """Returns uniform noise in [-1, 1], as [image_count, NOISE_DIM]."""
        return 2 * torch.rand(image_count, NOISE_DIM, device=self.runtime.device) - 1

    def generate(self, start: int, image_count: int) -> Tensor:
        return self.generator(self.sample_noise(image_count))

    def make_sample_grid(self) -> Tensor:
        return self.generate(0, 64).unflatten(0, (4, 16))
