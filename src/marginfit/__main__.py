"""``python -m marginfit`` is the ``marginfit`` command."""

import sys

from marginfit.cli import main

sys.exit(main())
