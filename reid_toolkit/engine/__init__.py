"""The training loop, its task interface, runtime and checkpoints."""
