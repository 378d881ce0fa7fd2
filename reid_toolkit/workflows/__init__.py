"""One function for each user action. The CLI and the Python API both call these."""
