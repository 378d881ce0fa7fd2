"""Protocols, metrics and result tables."""
