"""The limits of the server, and the error that becomes a response."""

BODY_BYTES = 2 * 2**20
LABEL_STUDIO_BYTES = 16 * 2**20
"""Label Studio sends all chosen tasks at once, with their annotations."""
ROWS = 1_024
ROW_CHARS = 100_000
"""spaCy's own components cannot pause within a text, so this bounds how long others wait."""
QUEUED_REQUESTS, QUEUED_BYTES = 512, 32 * 2**20
UPLOAD_SECONDS = 30

MEANINGS = {
    401: "The key is missing or wrong.",
    403: "The request came from a page of another site, or names another host.",
    408: "The body did not arrive in time.",
    413: "The request or one of its rows is too large.",
    422: "The body or one of its rows is malformed, or the pipeline failed on a row.",
    429: "The queue is full. Try again after the seconds in Retry-After.",
    503: "Something that the pipeline needs has failed, such as an LLM's server.",
}


class Refusal(Exception):
    """A request that gets an error `status`. `row` is the position of the row at fault, if any."""

    def __init__(self, status: int, cause: str, row: int | None = None) -> None:
        super().__init__(cause if row is None else f"rows[{row}]: {cause}")
        self.status, self.row = status, row
