"""The format version of what we store, and how older states become current ones.

A migration names fields and kinds as they were then, so it imports none of today's classes.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from .errors import SelectiveError
from .identity import one_per_group, sample_name
from .numeric import softmax
from .seen import filter_bits

FORMAT_VERSION = 3
"""Of components, selectors and annotation files."""

State = dict[str, Any]


def check_format(version: object, what: str) -> None:
    """Raise SelectiveError unless this release reads that version. `what` names the file."""
    if not isinstance(version, int) or version < 1:
        raise SelectiveError(f"{what} has no valid format version. Restore it, or make it again.")
    if version > FORMAT_VERSION:
        raise SelectiveError(
            f"{what} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade spacy-selective."
        )


def current_component(state: State) -> State:
    """Return the state of a component.json of any version in today's form."""
    version = state["format_version"]
    if version < 2:
        learnt = {"probes": state["probes"]} if state.get("probes") else {}
        source: State = {k: state[k] for k in ("fingerprint", "language", "cats") if k in state}
        source |= {"history": state.get("history", {"kind": "history"}), "learnt": _dict(learnt)}
        source["renames"] = _dict(dict(state.get("renames", ())))
        state = {"calibrated": state["calibrated"], "source": _dict(source)}
    if version < 3:
        source = dict(state["source"]["items"])
        if "trained" in (history := source["history"]):
            source["history"] = history | {"trained": _seen(history["trained"])}
        if "cats" in source:  # Only a component that has no labels yet may start to read them so.
            source.setdefault("chosen", not source["cats"])
        state = state | {"source": _dict(source)}
    return state


def current_selector(state: State) -> State:
    """Return the state of a selector.json of any version in today's form.

    For formats 1 and 2, the selector lacks its sample, and `held_out` has the exact scores from
    which to make one. `retest` then says whether its certificates came from an unsound test.
    """
    version = state["format_version"]
    if version < 2:
        state = state | {
            "header": _header(state["header"], dict(state["signals"])),
            "baseline": state["baseline"] or {"kind": "raw_maxprob"},
            # A row that is alone in its group has its key as the group's id.
            "sample": {"scores": state["scores"], "keys": state["scores"]["groups"]},
            "typical": None,
        }
    return _selector_3(state) if version < 3 else state


def current_annotation_header(line: State, columns: Collection[str]) -> State:
    """Return the first line of an annotation file in today's form, given its signals' names."""
    if line["format_version"] < 2:
        line = line | {"header": _header(line, columns)}
    if line["format_version"] < 3:
        line = line | {"header": _with_devices(line["header"])}
    if line["format_version"] < 3 and "findable" in line:
        line = line | {"findable": _without_keys(line["findable"])}
    return line


def _selector_3(old: State) -> State:
    held = _held_out(old)
    keys = held["provenance"]["keys"]
    sample = {"kind": "sample_id", "name": sample_name(keys), "rows": len(keys)}
    sample["filter"] = {"kind": "row_filter", "bits": filter_bits(keys)}
    attempts = [
        {"kind": "attempt", "name": f"{sample['name']}-{number}", "rule": "threshold"}
        | {"delta": attempt["delta"], "sample": sample}
        for number, attempt in enumerate(old["attempts"])
    ]
    selector = {name: old[name] for name in ("method", "estimator", "baseline", "typical")}
    selector |= {
        "kind": "selector",
        "header": _with_devices(old["header"]),
        "policy": _policy(old["policy"], held["unit"]),
        "ranker": old.get("ranker"),
        "widths": _dict(dict(old["signals"])),
        "sample": None,
        "fitted_on": _seen(old["fitted_keys"]),
        "attempts": attempts,
        "comparison": [_dict(entry) for entry in old["comparison"]],
    }
    # Only format 1 lacks typical values, also after it was saved again as format 2.
    return {"selector": selector, "held_out": held, "retest": old["typical"] is None}


def _held_out(old: State) -> State:
    sample, request = old["sample"], old["header"]["request"]
    scores = _scores(sample["scores"])
    if "repeats" in sample:
        repeats = _scores(sample["repeats"])
    else:  # Format 1 has them only among the rows that were fitted on.
        is_repeat = ~scores["unused"]
        is_repeat[one_per_group(scores["groups"], seed=0)] = False
        repeats = _scores({k: v[is_repeat] for k, v in sample["scores"].items()})
    logits, gold, findable = sample.get("logits"), sample.get("gold"), old.get("findable")
    has_logits = logits is not None and len(logits) > 0
    keys = np.union1d(sample["keys"], findable["keys"]) if findable else sample["keys"]
    return {
        "kind": "held_out",
        "scores": scores,
        "repeats": repeats,
        "provenance": {"kind": "provenance", "keys": keys.astype(np.uint64), "reviews": None},
        "omissions": {"kind": "omissions", **sample.get("omissions", {})},
        "unit": "document" if request.get("spans") else "text" if request.get("tags") else "row",
        "seed": old["attempts"][-1]["seed"] if old["attempts"] else 0,
        "maxprob": softmax(logits).max(axis=1) if has_logits else None,
        "in_scope": gold >= 0 if has_logits else None,
        "label_scores": sample.get("label_scores"),
        "cap": old.get("cap"),
        "best_tags": sample.get("best_tags") and _scores(sample["best_tags"]),
        "findable": findable and _without_keys(findable),
    }


def _scores(old: State) -> State:
    count = len(old["correct"])
    usual = {"familiar": np.ones(count, bool), "known": np.ones(count, bool)}
    return {"kind": "scores", **usual, "rows": np.arange(count), "listed": np.zeros(count), **old}


def _policy(old: State, unit: str) -> State:
    def cut(rule: str, label: str | None, value: float, entry: State, promise: State) -> State:
        certificate = None
        if entry["delta"] is not None:
            promise = promise | {"target": entry["target"], "label": label}
            void = None if entry["certified"] else "it had ended before the pipeline was saved"
            certificate = {"kind": "certificate", "promise": promise, "delta": entry["delta"]}
            certificate |= {"unit": unit, "void": void}
        names = ("rows", "coverage", "risk", "size", "documents", "masked")
        return {
            "kind": "cut",
            "value": value,
            "chosen_by": entry.get("chosen_by", "min_recall" if rule == "mask" else rule),
            "target": entry["target"],
            "rule": rule,
            "label": label,
            "certificate": certificate,
            "figures": _dict({name: entry[name] for name in names if name in entry}),
        }

    risk = {"kind": "tag_risk", "cap": old["cap"]} if old.get("cap") else {"kind": "risk"}
    thresholds = {None: old["overall"], **old["by_label"]}.items()
    cuts = [cut("threshold", label, entry["threshold"], entry, risk) for label, entry in thresholds]
    if entry := old.get("shortlist"):
        cuts.append(cut("shortlist", None, entry["cut"], entry, {"kind": "shortlist"}))
    if entry := old.get("mask"):
        values = entry["by_label"] or {None: entry["cut"]}
        entry = entry | {"delta": entry["delta"] / len(values)}
        cuts += [
            cut("mask", label, value, entry, {"kind": "mask"}) for label, value in values.items()
        ]
    return {"kind": "policy", "cuts": cuts, "limits": _dict(old.get("limits", {}))}


def _with_devices(state: Any) -> Any:
    """Give each token classifier in half precision the kind of device that is usual for it."""
    if isinstance(state, list):
        return [_with_devices(item) for item in state]
    if not isinstance(state, dict):
        return state
    settings = dict(state["items"]) if state.get("kind") == "dict" else {}
    if settings.get("factory") != "selective_token_classifier":
        return {name: _with_devices(value) for name, value in state.items()}
    device = {"bfloat16": "cpu", "float16": "cuda"}.get(settings["precision"])
    return _dict({"device": device} | settings) if device else state


def _seen(keys: Any) -> State:
    return {"kind": "seen_rows", "keys": keys.astype(np.uint64)}


def _without_keys(findable: State) -> State:
    return {name: value for name, value in findable.items() if name != "keys"}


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
