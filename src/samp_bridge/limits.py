"""What is sent and read at most. The command's help needs these, so nothing is imported here."""

MAX_ROWS = 2_000_000  # a viewer holds its tables in memory
MAX_REGIONS = 50_000  # DS9 answers nothing while it draws them
MAX_BYTES = 1 << 30  # of a file that a peer asks the bridge to read
READ_SECONDS = 60.0
