"""`serve`: score rows over HTTP, for programs, for Label Studio and on a page."""

from dataclasses import dataclass
from pathlib import Path

from ..core.errors import SelectiveError
from ..core.keywords import with_keywords
from ..core.secrecy import dropping_other_warnings
from ..io.options import PathName, refuse_to_overwrite
from ..judge.opening import open_pipeline
from ..serving.batching import in_passing_thread
from ..serving.hiding import guarding_text
from ..serving.layout import Layout
from ..serving.server.access import Access
from ..serving.server.log import Log
from .options import ServeOptions


@dataclass(frozen=True)
class ServeResult:
    """What a server did until it was stopped."""

    url: str
    rows: int
    """The number of rows that were scored."""


@with_keywords
def serve(pipeline: PathName, options: ServeOptions) -> ServeResult:
    """Answer `POST /score` with what `apply` writes, until SIGTERM or Ctrl-C.

    The requests that were accepted by then are finished. If `SPACY_SELECTIVE_API_KEY` is set,
    requests need that key, and without it `host` must be a loopback address. No text is stored or
    logged unless `log` names a file, which `review` and `monitor` read.

    Returns the address, and the number of rows that were scored.
    """
    try:
        from ..serving.server.running import Server
        from ..serving.server.service import Service
    except ModuleNotFoundError as error:
        raise SelectiveError(
            f"serve needs {error.name}. Install spacy-selective with its `serve` extra."
        ) from None
    access, log = Access(options.host), None
    if options.log is not None:
        log = Log(Path(options.log))
        refuse_to_overwrite(options.log, pipeline)
    with access.bind(options.port) as bound:
        judge = in_passing_thread(open_pipeline, pipeline, options.component, options.runtime)
        layout = Layout(
            judge, options.only, placeholders=options.placeholders, explain=options.explain
        )
        with guarding_text(judge), dropping_other_warnings():
            service = in_passing_thread(Service, judge, layout, log)
            server = Server(service, access, bound)
            server.run_until_stopped()
    return ServeResult(server.url, service.rows)
