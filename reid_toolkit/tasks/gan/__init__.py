"""The DCGAN and CycleGAN tasks."""
