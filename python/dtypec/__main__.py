"""`python -m dtypec` is the `dtypec` command."""

import os
import sys

from .command import locate
from .errors import DtypecError


def main() -> None:
    if sys.executable and not os.environ.get("DTYPEC_PYTHON"):
        os.environ["DTYPEC_PYTHON"] = sys.executable  # what the command runs scripts with
    try:
        os.execvp(locate(), ["dtypec", *sys.argv[1:]])
    except (DtypecError, OSError) as error:
        print(f"dtypec: error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
