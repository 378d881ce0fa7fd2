"""The built-in tasks."""

from reid_toolkit.tasks.gan.cyclegan import CycleGAN
from reid_toolkit.tasks.gan.dcgan import DCGAN
from reid_toolkit.tasks.reid.task import ReID

__all__ = ["DCGAN", "CycleGAN", "ReID"]
