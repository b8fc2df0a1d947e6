"""The format version of what we store, and how older states become current ones.

A migration names fields and kinds as they were then, so it imports none of today's classes.
"""

from collections.abc import Collection, Mapping
from typing import Any

from .errors import SelectiveError

FORMAT_VERSION = 2
"""Of components, selectors and annotation files."""

State = dict[str, Any]


def check_format(version: object, what: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise SelectiveError(f"{what} has no valid format version. Restore it, or make it again.")
    if version > FORMAT_VERSION:
        raise SelectiveError(
            f"{what} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade spacy-selective."
        )


def current_component(state: State) -> State:
    if state["format_version"] > 1:
        return state
    learnt = {"probes": state["probes"]} if state.get("probes") else {}
    source: State = {k: state[k] for k in ("fingerprint", "language", "cats") if k in state}
    source |= {"history": state.get("history", {"kind": "history"}), "learnt": _dict(learnt)}
    source["renames"] = _dict(dict(state.get("renames", ())))
    return {"calibrated": state["calibrated"], "source": _dict(source)}


def current_selector(state: State) -> State:
    if state["format_version"] > 1:
        return state
    return state | {
        "header": _header(state["header"], dict(state["signals"])),
        "baseline": state["baseline"] or {"kind": "raw_maxprob"},
        # A row that is alone in its group has its key as the group's id.
        "sample": {"scores": state["scores"], "keys": state["scores"]["groups"]},
        "references": _dict({}),
        "typical": None,
    }


def current_annotation_header(line: State, columns: Collection[str]) -> State:
    return line if line["format_version"] > 1 else line | {"header": _header(line, columns)}


def _header(old: Mapping[str, Any], columns: Collection[str]) -> State:
    settings = old["settings"]
    hashes = {name: _dict(settings.get(name, {})) for name in ("weights", "rules")}
    upstream = {"kind": "upstream", **hashes}
    source: State
    if old["task"] == "spans":
        request = {"inputs": "text", "spans": settings["spans"], "beam": settings["beam"]}
        source = {"kind": "doc_spans", "renames": _dict(settings["renames"]), "upstream": upstream}
        signals = [{"kind": "span_features", "vector_width": settings["vector_width"]}]
    else:
        request = {"inputs": old["task"], "lang": settings["lang"]}
        source = {"kind": "cats", "outputs": settings["outputs"], "upstream": upstream}
        signals = [{"kind": "words", "inputs": old["task"], "negations": settings["negations"]}]
    if old["runtime"] != "spacy":
        names = ("outputs", "max_length", "truncation", "on_truncation")
        source = {"kind": "classifier", **{name: settings[name] for name in names}}
        source |= {"runtime": old["runtime"], "precision": old["precision"], "exact": False}
    if "sts" in settings:
        signals += [{"kind": "sts", "model": settings["sts_model"], "weights": settings["sts"]}]
    if layers := [int(name[6:]) for name in columns if name.startswith("probe_")]:
        signals += [{"kind": "probe_logits", "layers": layers, "weights": settings["probes"]}]
    if "calib_t" in settings:
        signals += [{"kind": "calib_t", "weights": settings["calib_t"]}]
    if features := [name[7:] for name in columns if name.startswith("custom:")]:
        signals += [{"kind": "custom", "features": features}]
    header = {"kind": "header", "request": {"kind": "request", **request}, "source": source}
    return header | {"labels": old["labels"], "fingerprint": old["fingerprint"], "signals": signals}


def _dict(values: Mapping[str, Any]) -> State:
    return {"kind": "dict", "items": [list(item) for item in values.items()]}
