"""Lay out the public sets for the benchmarks, less the rows that `auto` was developed on.

    python benchmarks/prepare.py DATA OUTPUT

The signals and weights of `auto` were chosen with the first 2,000 rows of QQP and of MNLI
matched in view, so no reported figure includes them.
"""

import shutil
import sys
from pathlib import Path

from spacy_selective.datasets.examples import read_labelled
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.output.writing import write_jsonl
from spacy_selective.io.rows import Reader
from spacy_selective.paper.sets import FILES, locate

DEVELOPMENT_ROWS = 2000


def main(data: Path, output: Path) -> None:
    for name, file in FILES.items():
        source = locate(name, data)
        target = output / (file.name + (".gz" if source.suffix == ".gz" else ""))
        target.parent.mkdir(parents=True, exist_ok=True)
        if name in ("QQP", "MNLI matched"):
            rows = read_labelled(Reader(ReadOptions(), output), source)
            plain = target.with_name(target.name.removesuffix(".gz"))
            write_jsonl(plain, map(rows.plain_row, rows.examples[DEVELOPMENT_ROWS:]))
        else:
            shutil.copyfile(source, target)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
