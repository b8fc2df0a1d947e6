"""Run docs/llm-labels.md against a real llama-server, with a model that is too small to be good.

`fetch FOLDER` downloads the model. `run FOLDER` needs no network, and `make test-llm` gives it
none. FOLDER has the programs in `llama/bin` and `ollama/bin`.
"""

import contextlib
import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from environments import ROOT, run

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS, WAIT_SECONDS = 30, 120


def fetch(folder: Path) -> None:
    from huggingface_hub import snapshot_download

    files = ["*.json", "*.txt", "model.safetensors"]
    snapshot_download(CHAT_MODEL, local_dir=folder / "weights", allow_patterns=files)


@contextlib.contextmanager
def serving(health: str, *command: object, **environment: str) -> Iterator[None]:
    words, quiet = [*map(str, command)], subprocess.DEVNULL
    with subprocess.Popen(
        words, env=os.environ | environment, stdout=quiet, stderr=quiet
    ) as server:
        try:
            deadline = time.monotonic() + WAIT_SECONDS
            while not is_up(health):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{' '.join(words)} did not start.")
                time.sleep(0.5)
            yield
        finally:
            server.terminate()


def is_up(url: str) -> bool:
    with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


def converted(folder: Path, scratch: Path) -> Path:
    """Return the chat model as a GGUF file, which Ollama makes of its weights."""
    if not (model := folder / "model.gguf").exists():
        ollama, home = folder / "ollama/bin/ollama", {"HOME": str(scratch), "OLLAMA_NO_CLOUD": "1"}
        (scratch / "Modelfile").write_text(f"FROM {folder / 'weights'}\n")
        with serving("http://127.0.0.1:11434", ollama, "serve", **home):
            run(ollama, "create", "small", cwd=scratch, **home)
        blobs = (scratch / ".ollama/models/blobs").iterdir()
        largest = max(blobs, key=lambda blob: blob.stat().st_size)
        # In bfloat16 it is many times as slow on most CPUs.
        run(folder / "llama/bin/llama-quantize", largest, model, "Q8_0", cwd=scratch)
    return model


def shell(code: str, scratch: Path) -> str:
    """Run a snippet of the guide, and return all that it printed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {
        "PATH": path,
        "SPACY_SELECTIVE_CACHE": str(scratch / "cache"),
        "OPENAI_API_KEY": "",
    }
    print(printed := run("sh", "-ec", f"exec 2>&1\n{code}", cwd=scratch, **variables))
    return printed


def check(folder: Path, scratch: Path) -> None:
    (scratch / "assets").mkdir()
    for sample in ROOT.glob("assets/llm_*.csv"):
        lines = sample.read_text("utf-8").splitlines(keepends=True)
        (scratch / "assets" / sample.name).write_text("".join(lines[: ROWS + 1]), "utf-8")
    guide = (ROOT / "docs/llm-labels.md").read_text("utf-8")
    live = [x for x in re.findall(r"```bash\n(.*?)```", guide, re.S) if "--base-url" in x]
    server = (
        folder / "llama/bin/llama-server",
        "-m",
        converted(folder, scratch),
        "--jinja",
        "-np",
        1,
    )
    threads = os.environ.get("OMP_NUM_THREADS", "-1")
    with serving("http://127.0.0.1:8080/health", *server, "--port", 8080, "--threads", threads):
        first = "".join(shell(code, scratch) for code in live)
        again = shell(live[0], scratch)
    assert "void" not in first + again, "The same model was taken for another."
    calls = re.search(r"Made (\d+) calls to the LLM, (\d+) of them to recognise", again)
    assert calls and calls[1] == calls[2], "A second calibration paid for rows."
    scored = [*map(json.loads, (scratch / "live.jsonl").read_text("utf-8").splitlines())]
    with (scratch / "assets/llm_new.csv").open(encoding="utf-8", newline="") as file:
        assert [row["text"] for row in scored] == [row["text"] for row in csv.DictReader(file)]
    assert len({row["maxprob"] for row in scored}) > 10, "No log-probabilities were read."
    print("The guide runs against llama-server.")


if __name__ == "__main__":
    step, place = sys.argv[1], Path(sys.argv[2]).resolve()
    if step == "fetch":
        fetch(place)
    else:
        with tempfile.TemporaryDirectory() as temporary:
            check(place, Path(temporary))
