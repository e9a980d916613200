"""The web page. Its files need no key: they hold no data."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

router = APIRouter(tags=["Service"])

_WEB = Path(__file__).parents[1] / "web"
_PAGE, _ASSETS = StaticFiles(directory=_WEB), StaticFiles(directory=_WEB / "assets")

_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cache-Control": "no-cache",  # so that an upgrade never mixes old modules with new
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@router.head("/", include_in_schema=False)
@router.get("/", summary="The web page", response_class=HTMLResponse)
async def page(request: Request) -> Response:
    """A job's own page is `/#/jobs/{id}`."""
    return await _send(_PAGE, "index.html", request)


@router.get("/assets/{path:path}", include_in_schema=False)
async def asset(request: Request, path: str) -> Response:
    return await _send(_ASSETS, path, request)


async def _send(files: StaticFiles, path: str, request: Request) -> Response:
    response = await files.get_response(path, request.scope)
    response.headers.update(_HEADERS)
    return response
