"""Atomic files, HDF5, CSV tables and downloads."""
