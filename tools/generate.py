#!/usr/bin/env python3
"""The same as `reid generate`."""

import sys

from reid_toolkit.cli import main

if __name__ == "__main__":
    main(["generate", *sys.argv[1:]])
