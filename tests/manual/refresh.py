"""Run guides with the real models, and write what they print into their blocks of `output`.

    python -m tests.manual.refresh WORK [PAGE]...

Each page runs in a folder of its own under WORK, which starts with the files of the page that it
goes on from. Finished commands are noted there, so a second run goes on where the first stopped.
"""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path

from spacy_selective.serving.setup import imported_code

from . import checks, pages

_JOURNAL = ".printed.json"
_MEANINGS = {
    text: meaning
    for line in (pages.ROOT / "assets/questions.txt").read_text("utf-8").splitlines()
    for meaning in line.split(" ~ ")
    for text in meaning.split(" | ")
}


def _copy(source, target):
    (os.link if source.endswith(".safetensors") else shutil.copy2)(source, target)


def _folder(name, work):
    """Return the page's folder. A new one gets the files that the page starts with."""
    folder, draft = work / name, work / "draft"
    if not folder.exists():
        earlier = pages.GOES_ON_FROM.get(name)
        if earlier:
            run_page(earlier, work)
        shutil.rmtree(draft, ignore_errors=True)
        if earlier:
            shutil.copytree(work / earlier, draft, copy_function=_copy)
        else:
            pages.copy_sample(draft)
        (draft / _JOURNAL).write_text("{}", "utf-8")
        folder.parent.mkdir(exist_ok=True)
        draft.rename(folder)
    return folder


def run_page(name, work):
    """Run the page's commands that have not run yet. Return its variables and its output."""
    folder, names, printed = _folder(name, work), {}, []
    done = json.loads((folder / _JOURNAL).read_text("utf-8"))
    imported_code.clear()  # Or this page's advice would name the `--code` of the one before.
    sys.path.insert(0, str(folder))
    with contextlib.chdir(folder):
        for snippet in pages.snippets(name):
            if snippet.language == "python" or snippet.code not in done:
                print(f"{name}: {snippet.code.splitlines()[0]}", flush=True)
                done[snippet.code] = pages.run(
                    snippet, names, lambda a, b: _MEANINGS[a] == _MEANINGS[b]
                )
                Path(_JOURNAL).write_text(json.dumps(done, indent=1), "utf-8")
            printed.append(done[snippet.code])
    return names, printed


def refresh(name, work):
    """Rewrite the page's blocks of output, and check its results."""
    names, printed = run_page(name, work)
    text = pages.PAGES[name].read_text("utf-8")
    for snippet, output in reversed([*zip(pages.snippets(name), printed, strict=True)]):
        if snippet.shown is not None:
            new = pages.as_shown(output, snippet.shown)
            text = text[: snippet.place[0]] + new + text[snippet.place[1] :]
    pages.PAGES[name].write_text(text, "utf-8")
    with contextlib.chdir(work / name):
        checks.check(name, names)


if __name__ == "__main__":
    with_output = [x for x in pages.PAGES if any(y.shown is not None for y in pages.snippets(x))]
    for page in sys.argv[2:] or with_output:
        refresh(page, Path(sys.argv[1]).resolve())
