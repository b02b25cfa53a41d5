"""A server behind the Python SDK's own OAuth, whose tokens last two seconds. Its argument is a port."""

import secrets
import sys
import time

from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyHttpUrl
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

PORT = int(sys.argv[1])
ORIGIN = f"http://localhost:{PORT}"
LIFETIME = 2


def made_up() -> str:
    return f"made-up-{secrets.token_hex(8)}"


class Issuer(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self) -> None:
        self.clients: dict[str, OAuthClientInformationFull] = {}
        self.asking: dict[str, tuple[str, AuthorizationParams]] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access: dict[str, AccessToken] = {}
        self.refresh: dict[str, RefreshToken] = {}

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        self.clients[str(client_info.client_id)] = client_info

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        ticket = secrets.token_hex(8)
        self.asking[ticket] = (str(client.client_id), params)
        return f"{ORIGIN}/consent?ticket={ticket}"

    def agree(self, ticket: str) -> str:
        client_id, params = self.asking.pop(ticket)
        code = made_up()
        copied = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client_id, scopes=params.scopes or [], expires_at=time.time() + 60, **copied
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state, iss=ORIGIN)

    def issue(self, grant: AuthorizationCode | RefreshToken) -> OAuthToken:
        access, refresh = made_up(), made_up()
        holder = grant.model_dump(include={"client_id", "scopes", "resource"})
        self.access[access] = AccessToken(token=access, expires_at=int(time.time()) + LIFETIME + 1, **holder)
        self.refresh[refresh] = RefreshToken(token=refresh, **holder)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=LIFETIME)

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return self.issue(self.codes.pop(authorization_code.code))

    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> RefreshToken | None:
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return self.issue(self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.access.get(token)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        self.access.pop(token.token, None)
        self.refresh.pop(token.token, None)


issuer = Issuer()
settings = AuthSettings.model_validate(
    {
        "issuer_url": ORIGIN,
        "resource_server_url": AnyHttpUrl(f"{ORIGIN}/mcp"),
        "required_scopes": ["notes"],
        "validate_token_resource": True,
        "client_registration_options": ClientRegistrationOptions(enabled=True, default_scopes=["notes"]),
        "revocation_options": RevocationOptions(enabled=True),
    }
)
server = MCPServer("guarded", auth_server_provider=issuer, auth=settings)


async def consent(request: Request) -> Response:
    if request.method == "POST":
        return RedirectResponse(issuer.agree(request.query_params["ticket"]), status_code=303)
    return HTMLResponse('<form method="post"><button>Agree</button></form>')


server.custom_route("/consent", methods=["GET", "POST"])(consent)


def whoami() -> dict[str, str | int | None]:
    """Tells which token the call came with."""
    token = get_access_token()
    return {"came_with": token.token, "expires_at": token.expires_at} if token else {}


server.add_tool(whoami)
server.run("streamable-http", port=PORT)
