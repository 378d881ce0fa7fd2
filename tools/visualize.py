#!/usr/bin/env python3
"""The same as `reid visualize`."""

import sys

from reid_toolkit.cli import main

if __name__ == "__main__":
    main(["visualize", *sys.argv[1:]])
