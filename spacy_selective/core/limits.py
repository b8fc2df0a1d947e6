"""The largest input that is accepted. docs/data-formats.md states each one."""

LINE_CHARS = 32_000_000
JSON_DEPTH = 100
LABELS = 5_000
WHOLE_FILE_BYTES = 512 * 2**20
"""For the formats that must be held in memory: JSON arrays, DocBins and .xlsx, unpacked."""
GZIP_BYTES = 2**30
GZIP_RATIO = 100
"""A gzip file may unpack to GZIP_BYTES, or to this many times its size if that is more."""
LISTED_TEXTS = 5_000_000
CANDIDATES = 100
"""For `match`: the rows of a list, and the pairs that are judged for each."""
