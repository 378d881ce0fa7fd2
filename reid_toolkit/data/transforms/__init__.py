"""Batch augmentation on the training device."""
