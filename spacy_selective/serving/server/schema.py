"""The JSON schemas of one pipeline's rows and results, for its OpenAPI document."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...judge.judge import Judge
from ..layout import Layout
from . import refusals
from .rows import RowReader

Schema = dict[str, Any]
_TYPES = {str: "string", float: "number", int: "integer", bool: "boolean"}
_LABELS = ("predicted", "model_predicted")
_NULLABLE = (*_LABELS, "maxprob", "calibrated_conf", "abstain_reason", "stage")
_BY_LABEL = ("cats", "tags")


def record_types(judge: Judge, layout: Layout) -> Mapping[str, Any]:
    """Return the type of each field that the pipeline adds to a row, as `Task.schema` does."""
    verdict = {"calibrated_conf": float, "abstain": bool, "abstain_reason": str}
    verdict |= {"explanation": str} if layout.explain else {}
    return judge.task.schema(verdict, judge.decider(judge.source.header()))


def components(
    types: Mapping[str, Any], labels: Sequence[str], layout: Layout, reader: RowReader
) -> dict[str, Schema]:
    """Return the schemas by name, for a pipeline with these `labels` and `record_types`."""
    kept, row = layout.kept(()), dict[str, Schema]()
    row |= {name: {"type": ["string", "null"]} for name in reader.texts}
    row |= {name: {"description": "From the annotator."} for name in reader.columns}
    passed = [name for name in kept if name not in (*types, *row, "text")]
    row |= {name: {"description": "Returned as it is."} for name in passed}
    result = _of_type(types, "", labels)
    if kept:
        ours = result["properties"] | {"truncated": {"type": ["boolean", "null"]}}
        result = _object({name: ours.get(name, {}) for name in kept}, kept)
    limits = (
        f"At most {refusals.ROWS:,} rows of {refusals.ROW_CHARS:,} characters each, and "
        f"{refusals.BODY_BYTES:,} bytes in all. More gets status 413."
    )
    rows = {"type": "array", "items": reference("Row"), "description": limits}
    results = {"type": "array", "items": reference("Result")}
    position = {"type": ["integer", "null"], "description": "The row at fault, counted from 0."}
    return {
        "Row": _object(row, [*reader.texts, *reader.needed, *passed]),
        "Result": result | {"description": "What `apply` writes for the row."},
        "Request": _object({"rows": rows}, ["rows"]) | {"additionalProperties": False},
        "Response": _object({"results": results}, ["results"]),
        "Error": _object({"detail": {"type": "string"}, "row": position}, ["detail"]),
    }


def reference(name: str) -> Schema:
    """Return a reference to the schema `name` among the `components`."""
    return {"$ref": f"#/components/schemas/{name}"}


def content(name: str) -> Schema:
    """Return the description of a JSON body that has the schema `name`."""
    return {"content": {"application/json": {"schema": reference(name)}}}


def _object(properties: Mapping[str, Schema], required: Sequence[str]) -> Schema:
    return {"type": "object", "properties": properties, "required": [*dict.fromkeys(required)]}


def _of_type(kind: Any, name: str, labels: Sequence[str]) -> Schema:
    """Return the schema for the field `name`, whose type is `kind`."""
    if isinstance(kind, list):
        return {"type": "array", "items": _of_type(kind[0], "", labels)}
    if isinstance(kind, Mapping) and name in _BY_LABEL:  # A row without scores has none of them.
        return _object({label: _of_type(x, "", labels) for label, x in kind.items()}, ())
    if isinstance(kind, Mapping):
        fields = {field: _of_type(x, field, labels) for field, x in kind.items()}
        return _object(fields, [x for x in kind if x != "truncated" or "spans" not in kind])
    if name in _NULLABLE:
        return {"type": [_TYPES[kind], "null"]} | (
            {"enum": [*labels, None]} if name in _LABELS else {}
        )
    return {"type": _TYPES[kind]}
