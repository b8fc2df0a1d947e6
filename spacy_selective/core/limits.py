"""The largest input that is accepted. docs/data-formats.md states each one."""

LINE_CHARS = 32_000_000
TEXT_CHARS = 1_000_000
"""The longest row that is read in full. It is spaCy's limit for a Doc too."""
JSON_DEPTH = 100
LABELS = 5_000
WHOLE_FILE_BYTES = 512 * 2**20
"""The most unpacked bytes in a format that is read whole: JSON arrays, DocBins and .xlsx."""
GZIP_BYTES = 2**30
GZIP_RATIO = 100
"""A gzip file may unpack to GZIP_BYTES, or to this many times its size if that is more."""
LISTED_TEXTS = 5_000_000
"""The most rows in a list for `match`."""
SUSPECT_SCORES = 50_000_000
"""The most texts times labels for `suspects`."""
TAUGHT_ROWS, TAUGHT_CHARS = 50_000, 8_000_000
"""The largest sample of its texts that `distill` works on."""
CANDIDATES = 100
"""The most candidate pairs that `match` judges for one row."""
DEFAULT_CANDIDATES = 10
