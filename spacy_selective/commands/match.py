"""`match`: the duplicates in a list. Each text is judged against its nearest others alone."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from ..core.errors import SelectiveError
from ..core.identity import digest
from ..core.keywords import with_keywords
from ..core.numeric import Array
from ..core.outputs import file_identity
from ..core.progress import chunks_of, run_rows
from ..datasets.dataset import TextRow
from ..datasets.listing import Listing
from ..io.options import Data, PathName
from ..io.rows import Reader
from ..matching.floor import sampled_floor, similarities
from ..matching.found import Found, MatchResult, each_pair
from ..matching.pairing import Pairing
from ..matching.vectors import VectorFile
from ..matching.workplace import stored_candidates, stored_floor, stored_vectors, workplace
from ..serving.engines import Engine
from ..serving.journal import Journal, identity_of
from ..serving.setup import imported_code
from ..serving.traffic import open_for_traffic
from ..tasks.view import Record
from .options import MatchOptions


@with_keywords
def match(pipeline: PathName, texts: Data, output: PathName, options: MatchOptions) -> MatchResult:
    """Write a row for each candidate pair, with `apply`'s fields and its cluster.

    `as_label` is the label that means a match. With `against`, each of `texts` is paired with
    those texts, and not with its own list. `merged` gets a random sample of the pairs that share a
    cluster, from which `threshold` can certify the clusters. Returns the counts that are printed.
    """
    against, merged, candidates = options.against, options.merged, options.candidates
    reader, inputs = Reader(options.reading, output), (texts, against, pipeline, options.sts_model)
    if reader.options.label or reader.options.text_b:
        raise SelectiveError("match reads one text a row. Leave out --label and --text-b.")
    journal, numbers = Journal([output]), dict[str, int]()
    with journal.lock():
        journal.spare(*inputs, *imported_code)
        sampled = None if merged is None else Journal([merged])
        if sampled is not None:
            if file_identity(Path(str(merged))) == file_identity(Path(output)):
                raise SelectiveError("--output and --merged are the same file. Give two.")
            sampled.spare(*inputs, *imported_code)
        old = None if against is None else Listing.read(reader, against, numbers)
        known, new = len(numbers), Listing.read(reader, texts, numbers)
        judge = open_for_traffic(pipeline, options.component, options.runtime, reader)
        pairing = Pairing(
            judge.source.nlp,
            judge,
            options.as_label,
            candidates,
            options.sts_model,
            against=old is not None,
            floor=options.min_similarity,
        )
        distinct = (old.first_texts(0) if old else []) + new.first_texts(known)
        del numbers
        asking = None if old is None else np.unique(new.distinct[new.distinct >= 0])
        listed = digest(chain(distinct, map(str, () if asking is None else (known, *asking))))
        identity = identity_of(judge, reader, (listed, candidates, pairing.encoder, pairing.floor))
        with workplace(journal.resumable(options.resume), identity, options.resume) as folder:
            vectors = stored_vectors(folder / "vectors", pairing, distinct)
            size = len(distinct) if old is None else known
            pairs = stored_candidates(folder / "pairs", vectors, size, asking, candidates)
            cosines = similarities(vectors, pairs)
            if pairing.floor is None:
                choose = partial(sampled_floor, pairing, distinct, vectors, pairs, cosines)
                pairing.floor = stored_floor(folder / "floor", choose)
            is_near = pairing.is_near(cosines)
            pairs, distant = pairs[is_near], pairs[~is_near]
            if not (judged := folder / "judged.jsonl").exists():
                _judge(pairing, options.engine, distinct, vectors, pairs, Journal([judged]))
            found = Found(pairing, new, old, pairs, distant, judged, len(distinct), listed)
            _write(journal, found.rows())
            if sampled is not None:
                _write(sampled, found.merged_rows(distinct))
    return found.result()


def _write(journal: Journal, rows: Iterator[Record]) -> None:
    with journal.open("rows", resume=False, in_place=False):
        for chunk in chunks_of(rows, lambda row: (row["text_a"], row["text_b"])):
            journal.write((), chunk, [0] * len(chunk), {})


def _judge(
    pairing: Pairing,
    engine: Engine,
    texts: Sequence[str],
    vectors: VectorFile,
    pairs: Array,
    journal: Journal,
) -> None:
    """Score each of the (n, 2) `pairs` of `texts`, and write its record to `journal`."""
    rows = (TextRow(n, {}, (texts[a], texts[b])) for n, (a, b) in enumerate(each_pair(pairs)))

    def vectors_of(chunk: Sequence[TextRow]) -> Array:
        return vectors[pairs[[row.line for row in chunk]]]

    def locally(chunk: Sequence[TextRow]) -> list[Record]:
        return pairing.records([row.texts for row in chunk], vectors_of(chunk))

    def write(scored: Sequence[tuple[TextRow, Record]]) -> None:
        chunk, records = zip(*scored, strict=True)
        lines = list(map(pairing.written, records, vectors_of(chunk)))
        journal.write(chunk, lines, [0] * len(chunk), {})

    with journal.open("pairs", resume=True, in_place=False):
        journal.skip(rows)
        scored = engine.score(pairing.judge, rows, locally)
        run_rows("Judging", scored, write, lambda pair: pair[0].texts, journal.rows, len(pairs))
