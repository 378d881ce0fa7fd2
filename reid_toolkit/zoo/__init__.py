"""Weights files, model cards, models by name, and importers for other toolkits' checkpoints."""
