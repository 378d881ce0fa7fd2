"""Corrects pseudo-labels with pairwise questions. It does not import torch, so that `reid review` starts quickly."""
