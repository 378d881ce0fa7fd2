#!/usr/bin/env python3
"""The same as `reid train`."""

import sys

from reid_toolkit.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
