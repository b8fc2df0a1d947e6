"""Where a long job's rows are scored: in this process, or on Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..core.errors import SelectiveError, require_choice
from ..core.progress import chunks_of
from ..datasets.dataset import TextRow
from ..judge.judge import Judge
from ..tasks.base import Record


@dataclass(frozen=True)
class Engine:
    name: str
    workers: int | None
    address: str | None

    def __post_init__(self) -> None:
        require_choice("--engine", self.name, ("local", "ray"))
        if self.name == "local" and (self.workers or self.address):
            raise SelectiveError("--workers and --address belong to --engine ray.")

    def score(
        self,
        judge: Judge,
        rows: Iterable[TextRow],
        locally: Callable[[Sequence[TextRow]], Sequence[Record]] | None = None,
        *,
        explain: bool = False,
    ) -> Iterator[tuple[TextRow, Record]]:
        """In order. `locally` is a quicker way to the same records, which only this process has."""

        def plainly(chunk: Sequence[TextRow]) -> Sequence[Record]:
            return judge.records([row.texts for row in chunk], explain)

        chunks = chunks_of(rows, lambda row: row.texts)
        scored: Iterable[tuple[Sequence[TextRow], Sequence[Record]]]
        if self.name == "ray":
            from .ray_engine import score_on_ray

            scored = score_on_ray(judge, chunks, explain, self.workers, self.address)
        else:
            scored = ((chunk, (locally or plainly)(chunk)) for chunk in chunks)
        for chunk, records in scored:
            yield from zip(chunk, records, strict=True)
