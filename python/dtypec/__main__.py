"""`python -m dtypec` is the `dtypec` command."""

import os
import sys

from .command import locate
from .errors import DtypecError


def main() -> None:
    try:
        os.execvp(locate(), ["dtypec", *sys.argv[1:]])
    except (DtypecError, OSError) as error:
        print(f"dtypec: error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
