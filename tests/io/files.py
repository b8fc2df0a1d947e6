"""Write files as other tools do, and read their tags."""

import csv
import io

from spacy_selective.datasets.tag_examples import has_several_labels, read_tags
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader


def tagged(data, **options):
    reader = Reader(ReadOptions(**options), "unused")
    assert has_several_labels(reader, data)
    return read_tags(reader, data, None, None)


def tags(data, **options):
    return [list(row.tags) for row in tagged(data, **options).examples]


def table(*rows, delimiter=","):
    csv.writer(stream := io.StringIO(), delimiter=delimiter).writerows(rows)
    return stream.getvalue()


def batch(columns, *rows):
    """Return MTurk's CSV for rows of a HIT's name, a status, and the cells of `columns`."""
    header = ["HITId", "Title", "Description", "AssignmentId", "AssignmentStatus", *columns]
    about = ["Sort a message", "Read the message, and choose what it is about"]
    body = ([hit, *about, f"A{n}", *cells] for n, (hit, *cells) in enumerate(rows))
    return table([*header, "Approve", "Reject"], *body)


def in_taxonomy(text, *path):
    result = {"from_name": "topic", "value": {"taxonomy": [[*path]]}}
    return {"data": {"text": text}, "annotations": [{"result": [result]}]}


def folder_of(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder
