"""The routes of the server, and its OpenAPI document."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from . import refusals
from .access import Access
from .gate import Gate, json_response
from .page import page
from .refusals import MEANINGS, Refusal
from .schema import content
from .service import Service

_SIZES = {
    **dict.fromkeys(("/", "/health", "/info", "/metrics", "/openapi.json"), 0),
    **dict.fromkeys(("/score", "/try"), refusals.BODY_BYTES),
    **dict.fromkeys(("/setup", "/predict", "/webhook"), refusals.LABEL_STUDIO_BYTES),
}


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"description": MEANINGS[status], **content("Error")} for status in statuses}


def make_app(service: Service, access: Access) -> FastAPI:
    """Return the application that serves `service` to those whom `access` lets in."""
    app = FastAPI(
        title=service.name,
        version=version("spacy-selective"),
        docs_url=None,  # Both pages of docs load scripts from elsewhere.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Gate, access=access, metrics=service.metrics, sizes=_SIZES)

    @app.post(
        "/score",
        responses={200: content("Response"), **_errors(*MEANINGS)},
        openapi_extra={"requestBody": {"required": True, **content("Request")}},
    )
    async def score(request: Request) -> Response:
        """Give each row its prediction, its confidence and whether to abstain, in order."""
        return json_response(await service.score(request.state.body, is_traffic=True))

    @app.get("/health", openapi_extra={"security": []})
    async def health() -> Response:
        """Say that the pipeline is loaded. It needs no key."""
        return json_response({"status": "UP"})

    @app.get("/info", responses=_errors(401, 403, 503))
    async def info() -> Response:
        """Give the labels, the promises in force, and the limits on a request."""
        return json_response(await service.info())

    as_text = {"content": {"text/plain": {"schema": {"type": "string"}}}}

    @app.get("/metrics", response_class=Response, responses={200: as_text, **_errors(401, 403)})
    async def metrics() -> Response:
        """Give the counts of answers and abstentions, and the latencies, for Prometheus."""
        latest = generate_latest(service.metrics.registry)
        return Response(latest, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return page()

    @app.post("/try", include_in_schema=False)
    async def trial(request: Request) -> Response:
        """Score for the page. A typed text is no traffic, and must not end up in an audit."""
        return json_response(await service.score(request.state.body, is_traffic=False))

    @app.post("/setup", include_in_schema=False)
    async def setup(request: Request) -> Response:
        return json_response(await service.setup(request.state.body))

    @app.post("/predict", include_in_schema=False)
    async def predict(request: Request) -> Response:
        return json_response(await service.predict(request.state.body))

    @app.post("/webhook", include_in_schema=False)
    async def webhook(request: Request) -> Response:
        """Take note of Label Studio's events, none of which changes the pipeline."""
        if request.state.body.get("action") == "START_TRAINING":
            raise Refusal(422, "This server learns nothing. Export the project, and run `train`.")
        return json_response({})

    document = app.openapi()  # FastAPI keeps this dict, and serves it.
    document["components"] = {"schemas": service.schemas}
    if access.has_key:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
    return app
