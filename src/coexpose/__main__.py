"""`python -m coexpose` is the `coexpose` command."""

import sys

from coexpose.cli import main

if __name__ == "__main__":
    sys.exit(main())
