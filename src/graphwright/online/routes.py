"""The HTTP interface of a prepared graph."""

import secrets
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graphwright.base.errors import InputError
from graphwright.base.wording import quoted
from graphwright.online import answers, bodies
from graphwright.online.access import is_loopback
from graphwright.online.examples import UnknownNode
from graphwright.online.explanation import Explanation
from graphwright.online.predictor import Predictor

MOST_BYTES = 2**20  # of a request's body

_CAUSES_SHOWN = 3
_REFUSALS: dict[int | str, dict[str, Any]] = {
    404: {"model": bodies.Refusal, "description": "An id is not in the graph."},
    413: {"model": bodies.Refusal, "description": f"The body has over {MOST_BYTES:,} bytes."},
    422: {"model": bodies.Refusal, "description": "A field, a column or a value is wrong."},
}


def application(predictor: Predictor, token: str | None) -> FastAPI:
    # FastAPI's own pages are left out, as they load scripts from other sites.
    app = FastAPI(title="Graphwright", version=version("graphwright"), docs_url=None, redoc_url=None)
    app.add_middleware(_LimitedBody)
    app.add_exception_handler(InputError, _refused)
    app.add_exception_handler(RequestValidationError, _malformed)
    guards = [Depends(_from_this_machine if token is None else _TokenCheck(token))]

    @app.get("/health")
    async def health() -> bodies.Health:
        """Say that the server takes requests. It needs no token."""
        return bodies.Health(status="ok")

    @app.post("/predict", dependencies=guards, responses=_REFUSALS, response_model_exclude_none=True)
    def predict(body: bodies.PredictRequest) -> bodies.Predictions:
        """Predict nodes of the graph, and new nodes, which are not kept."""
        if not body.ids and not body.new_nodes:
            raise InputError('the request names no node.\nSend, say, {"ids": ["A-17"]}.')
        ids, times, values, warnings = predictor.predict([*body.ids, *map(dict, body.new_nodes)], body.at)
        written = predictor.nodes.written(times) if predictor.nodes.is_timed else [None] * len(ids)
        rows = zip(ids, written, answers.records(predictor.model.target, values), strict=True)
        predictions = [bodies.Prediction(id=x, time=at or None, **own) for x, at, own in rows]
        return bodies.Predictions(predictions=predictions, warnings=warnings or None)

    @app.post("/explain", dependencies=guards, responses=_REFUSALS)
    def explain(body: bodies.ExplainRequest) -> Explanation:
        """Give the features and the neighbours that moved one node's prediction most."""
        return predictor.explain(body.id, body.at, body.outcome)[0]

    return app


async def _from_this_machine(request: Request) -> None:
    """A web page can point its own name at this machine, and would then be let in with no token."""
    if not is_loopback(request.url.hostname or ""):
        raise HTTPException(403, "without a token, the server answers only to localhost and loopback addresses.")


class _TokenCheck:
    def __init__(self, token: str) -> None:
        self._token = token.encode()

    async def __call__(
        self, given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
    ) -> None:
        if given is None or not secrets.compare_digest(given.credentials.encode(), self._token):
            message = "the token is missing or wrong.\nSend it in the header Authorization: Bearer TOKEN."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


class _LimitedBody:
    """Stops reading a body at the limit, whatever length it declares."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MOST_BYTES:
                raise HTTPException(413, f"the body has over {MOST_BYTES:,} bytes.\nSend fewer nodes at once.")
            return message

        await self._app(scope, counted, send)


async def _refused(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, UnknownNode) else 422)


async def _malformed(request: Request, error: Exception) -> JSONResponse:
    """Name the fields. FastAPI's own answer would repeat the input, which may be large or no valid JSON."""
    assert isinstance(error, RequestValidationError)
    causes = [f"{quoted('.'.join(map(str, x['loc'])))}: {x['msg']}." for x in error.errors()[:_CAUSES_SHOWN]]
    remedy = "Send JSON, with Content-Type: application/json, as /openapi.json describes."
    return JSONResponse({"detail": f"{' '.join(causes)}\n{remedy}"}, 422)
