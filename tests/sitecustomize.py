"""Python runs this first in the programs that tests start."""

import gc

# Most of their short lives goes to imports, which make many objects and no garbage
gc.set_threshold(50_000)
