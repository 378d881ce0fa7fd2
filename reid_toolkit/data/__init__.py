"""Samples and targets, dataset readers, splits, the image store, samplers and augmentation."""
