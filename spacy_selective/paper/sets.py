"""Find the public data sets in a folder, or download them from their owners and verify them."""

import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pooch

from ..core.atomic import atomic_file
from ..core.errors import SelectiveError, first_line
from ..core.progress import progress


@dataclass(frozen=True)
class Download:
    """The address of a file or archive, and the checksum that it must have."""

    url: str
    sha256: str


@dataclass(frozen=True)
class PublicFile:
    """One split of a public data set, and the download that holds it."""

    download: Download
    name: str
    """The file's path in the download, and in the data folder."""
    also: str = ""
    """A glob pattern for copies that are laid out otherwise."""


_SNLI = Download(
    "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
    "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
)
_MNLI = Download(
    "https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip",
    "049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822",
)
_MRPC_TRAIN = Download(
    "https://dl.fbaipublicfiles.com/senteval/senteval_data/msr_paraphrase_train.txt",
    "60a9b09084528f0673eedee2b69cb941920f0b8cd0eeccefc464a98768457f89",
)
_MRPC_TEST = Download(
    "https://dl.fbaipublicfiles.com/senteval/senteval_data/msr_paraphrase_test.txt",
    "a04e271090879aaba6423d65b94950c089298587d9c084bf9cd7439bd785f784",
)
_QQP = Download(
    "https://dl.fbaipublicfiles.com/glue/data/QQP-clean.zip",
    "40e7c862c04eb26ee04b67fd900e76c45c6ba8e6d8fab4f8f1f8072a1a3fbae0",
)
FILES = {
    "MRPC train": PublicFile(_MRPC_TRAIN, "msr_paraphrase_train.txt"),
    "MRPC": PublicFile(_MRPC_TEST, "msr_paraphrase_test.txt"),
    "QQP": PublicFile(_QQP, "QQP/dev.tsv", "qqp/*.jsonl"),
    "SNLI train": PublicFile(_SNLI, "snli_1.0/snli_1.0_train.jsonl", "snli/train*.jsonl"),
    "SNLI dev": PublicFile(_SNLI, "snli_1.0/snli_1.0_dev.jsonl", "snli/*dev.jsonl"),
    "SNLI": PublicFile(_SNLI, "snli_1.0/snli_1.0_test.jsonl", "snli/*test.jsonl"),
    "MNLI matched": PublicFile(
        _MNLI, "multinli_1.0/multinli_1.0_dev_matched.jsonl", "mnli/*dev_matched.jsonl"
    ),
    "MNLI mismatched": PublicFile(
        _MNLI, "multinli_1.0/multinli_1.0_dev_mismatched.jsonl", "mnli/*dev_mismatched.jsonl"
    ),
}


def locate(name: str, folder: Path) -> Path:
    """Return the path under `folder` of the data set `name`, a key of `FILES`, gzipped or not.

    It is downloaded only if it is not there. Raises a SelectiveError if the download fails, has the
    wrong checksum or lacks the file.
    """
    wanted = FILES[name]
    for pattern in filter(None, (wanted.name, wanted.also)):
        if found := sorted([*folder.rglob(pattern), *folder.rglob(f"{pattern}.gz")]):
            return found[0]
    file = folder / wanted.download.url.rpartition("/")[2]
    if not file.exists():
        _download(wanted.download, file)
    elif pooch.file_hash(file) != wanted.download.sha256:
        raise SelectiveError(f"{file} has the wrong checksum. Delete it, and run this again.")
    if file.suffix == ".zip":
        with zipfile.ZipFile(file) as archive, atomic_file(folder / wanted.name) as draft:
            if wanted.name not in archive.namelist():
                raise SelectiveError(f"{file} has no {wanted.name}. Put that file in {folder}.")
            with archive.open(wanted.name) as source, draft.open("wb") as sink:
                shutil.copyfileobj(source, sink)
    return folder / wanted.name


def _download(download: Download, target: Path) -> None:
    pooch.get_logger().setLevel("WARNING")
    try:
        with progress(f"Downloading {target.name}", None):
            pooch.retrieve(download.url, download.sha256, target.name, target.parent)
    except (OSError, ValueError) as error:
        cause = "what came has the wrong checksum" if "SHA256" in str(error) else first_line(error)
        raise SelectiveError(
            f"Cannot download {download.url}: {cause}. Try again, or put the file in "
            f"{target.parent} yourself."
        ) from error
