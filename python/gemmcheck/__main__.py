"""The `gemmcheck` command."""

import os
import sys

from gemmcheck._backend import PROGRAM, environment


def main() -> None:
    os.execve(PROGRAM, ["gemmcheck", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
