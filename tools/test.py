#!/usr/bin/env python3
"""The same as `reid test`."""

import sys

from reid_toolkit.cli import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
