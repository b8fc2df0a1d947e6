"""Where a long job's rows are scored: in this process, or on Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ..core.errors import SelectiveError, require_choice
from ..core.options import Panel, option
from ..core.progress import chunks_of

if TYPE_CHECKING:  # `--help` reads this module.
    from ..datasets.dataset import TextRow
    from ..judge.judge import Judge
    from ..tasks.view import Record

job_option = partial(option, panel=Panel.JOBS)


@dataclass(frozen=True)
class Engine:
    """The options that say where rows are scored."""

    engine: str = job_option(
        "local",
        "NAME",
        "Where to score the rows: `local` for this process, or `ray` for a Ray cluster.",
    )
    workers: int | None = job_option(
        None, "N", "The most Ray workers to use. By default, one for each CPU.", least=1
    )
    address: str | None = job_option(
        None,
        "HOST:PORT",
        "The address of a running Ray cluster. By default, one is started on this machine.",
    )

    def __post_init__(self) -> None:
        require_choice("--engine", self.engine, ("local", "ray"))
        if self.engine == "local" and (self.workers or self.address):
            raise SelectiveError("--workers and --address belong to --engine ray.")

    def score(
        self,
        judge: "Judge",
        rows: Iterable["TextRow"],
        locally: Callable[[Sequence["TextRow"]], Sequence["Record"]] | None = None,
        *,
        explain: bool = False,
    ) -> Iterator[tuple["TextRow", "Record"]]:
        """Yield each row with its record, in order. `explain` adds the reasons to the records.

        `locally` is a quicker way to the same records, which only this process has.
        """

        def plainly(chunk: Sequence["TextRow"]) -> Sequence["Record"]:
            return judge.records([row.texts for row in chunk], explain)

        chunks = chunks_of(rows, lambda row: row.texts)
        scored: Iterable[tuple[Sequence[TextRow], Sequence[Record]]]
        if self.engine == "ray":
            from .ray_engine import score_on_ray

            scored = score_on_ray(judge, chunks, explain, self.workers, self.address)
        else:
            scored = ((chunk, (locally or plainly)(chunk)) for chunk in chunks)
        for chunk, records in scored:
            yield from zip(chunk, records, strict=True)
