"""The files in a run directory."""
