"""The HTTP interface of a review session, for one user on the loopback interface."""

import io
import json
import re
import secrets
import socket
from collections.abc import Awaitable, Callable
from importlib.resources import files

import uvicorn
from PIL import Image
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from reid_toolkit.data.images.decoding import convert_to_rgb
from reid_toolkit.errors import UserError, require
from reid_toolkit.review import views
from reid_toolkit.review.session import Session, StaleActionError

HOST = "127.0.0.1"
ALLOWED_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, because an SSH tunnel may change it
MAX_ACTION_BYTES = 1 << 20
MAX_IDENTITY_COUNT = 1_000  # per request
MAX_CROP_COUNT = 10_000  # per request
MAX_IMAGE_SIZE = (800, 800)
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class ReviewServer:
    """Listens on `port` of the loopback interface, or on a free port if it is 0. `url` contains the access token."""

    def __init__(self, session: Session, port: int = 0) -> None:
        require(0 <= port <= 65535, f"--port must be from 0 to 65535, got {port}.")
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError as error:
            raise UserError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a response waits for a delayed ACK
        token = secrets.token_urlsafe(24)
        self.url = f"http://{HOST}:{self._socket.getsockname()[1]}/{token}/"
        config = uvicorn.Config(build_app(session, token), log_config=None, access_log=False, lifespan="off", ws="none")
        self._server = uvicorn.Server(config)

    def serve(self) -> None:
        """Serves requests until `stop` is called or the process is interrupted."""
        self._server.run([self._socket])

    def stop(self) -> None:
        """Makes `serve` return. It may be called from another thread."""
        self._server.should_exit = True


def build_app(session: Session, token: str) -> Starlette:
    """Returns the ASGI application for `session`. Every URL starts with `/token/`.

    The handlers that use `session` are coroutines that do not yield while they use it, so they run one at a time.
    """
    image_paths = session.partition.images.paths

    async def check_access(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        host = request.headers.get("host", "")
        origin = request.headers.get("origin")
        is_same_origin = origin == f"http://{host}" or (origin is None and request.method in ("GET", "HEAD"))
        request_token = request.scope["path"].removeprefix("/").partition("/")[0]
        has_token = secrets.compare_digest(request_token.encode(errors="replace"), token.encode())
        if not (ALLOWED_HOST.fullmatch(host) and is_same_origin and has_token):
            return PlainTextResponse("Forbidden. Open the URL that `reid review` printed.", 403)
        response = await call_next(request)
        response.headers.update(SECURITY_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    async def get_state(request: Request) -> Response:
        with session.outputs.pause_lock:
            return JSONResponse(views.describe_state(session))

    async def post_action(request: Request) -> Response:
        summary = session.perform(await _read_action(request))
        with session.outputs.pause_lock:
            return JSONResponse({"summary": summary, "state": views.describe_state(session)})

    async def get_identities(request: Request) -> Response:
        offset = _get_integer(request, "offset", len(image_paths))
        limit = _get_integer(request, "limit", MAX_IDENTITY_COUNT)
        with session.outputs.pause_lock:
            return JSONResponse(views.list_identities(session, request.query_params.get("query", ""), offset, limit))

    async def get_identity(request: Request) -> Response:
        cluster = _get_index(request, len(session.partition.names))
        return JSONResponse(views.describe_identity(session, cluster, _get_integer(request, "limit", MAX_CROP_COUNT)))

    async def get_unassigned(request: Request) -> Response:
        return JSONResponse(views.describe_unassigned(session, _get_integer(request, "limit", MAX_CROP_COUNT)))

    async def get_crop(request: Request) -> Response:
        return JSONResponse(views.describe_image(session, _get_index(request, len(image_paths))))

    def get_image(request: Request) -> Response:
        """Decodes and re-encodes the file, so that 16-bit images display and no other content is ever served."""
        try:
            image = convert_to_rgb(image_paths[_get_index(request, len(image_paths))])
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            raise HTTPException(404, "The image is missing or cannot be read.") from None
        image.thumbnail(MAX_IMAGE_SIZE)
        content = io.BytesIO()
        image.save(content, "JPEG", quality=95, subsampling=0)
        return Response(content.getvalue(), media_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})

    routes = [
        Route("/api/state", get_state),
        Route("/api/actions", post_action, methods=["POST"]),
        Route("/api/identities", get_identities),
        Route("/api/identities/{index}", get_identity),
        Route("/api/unassigned", get_unassigned),
        Route("/api/crops/{index}", get_crop),
        Route("/images/{index}", get_image),
        Mount("/", StaticFiles(directory=str(files("reid_toolkit.review") / "static"), html=True)),
    ]
    return Starlette(
        routes=[Mount(f"/{token}", routes=routes)],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=check_access)],
        exception_handlers={UserError: _report_error, OSError: _report_error},
    )


async def _read_action(request: Request) -> dict:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_ACTION_BYTES:
            raise HTTPException(413, f"An action must be at most {MAX_ACTION_BYTES:,} bytes.")
    try:
        action = json.loads(body)
    except (ValueError, RecursionError):
        action = None
    require(isinstance(action, dict), "The request body must be a JSON object.")
    return action


async def _report_error(request: Request, error: Exception) -> Response:
    """A rejected action is an ordinary outcome for the page, which a 4xx status would log as a console error."""
    message = f"The action was not saved: {error}" if isinstance(error, OSError) else str(error)
    return JSONResponse({"error": message, "is_stale": isinstance(error, StaleActionError)})


def _get_index(request: Request, limit: int) -> int:
    text = request.path_params["index"]
    if not re.fullmatch("[0-9]{1,9}", text) or int(text) >= limit:
        raise HTTPException(404)
    return int(text)


def _get_integer(request: Request, name: str, maximum: int) -> int:
    text = request.query_params.get(name, "0")
    if not re.fullmatch("[0-9]{1,9}", text):
        raise HTTPException(400, f"`{name}` must be a non-negative integer.")
    return min(int(text), maximum)
