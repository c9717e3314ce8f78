"""A simulated KubeBlocks Cloud, with one environment that stands for a Kubernetes cluster."""

from collections.abc import Callable, Iterable, Sequence
from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.demo.kubeblocks import bodies
from gateway.demo.kubeblocks.bodies import CLASS_LABEL, Database
from gateway.demo.kubeblocks.digest import DigestGuard
from gateway.demo.objects import Json
from gateway.demo.serving import LOOPBACK, HttpSimulator, ObjectSource, json_response

ACCESS_KEY = "simulated-access-key"
SECRET_KEY = "simulated-secret-key"
TOKEN = "simulated-kubeblocks-token"


class _NotFound(Exception):
    pass


class KubeBlocksSimulator(HttpSimulator):
    def __init__(
        self,
        kubernetes: ObjectSource,
        databases: Iterable[Database] = (),
        *,
        environment: str = "prod",
        koordinator: bool | None = True,
        digest_algorithm: str = "MD5",
        host: str = LOOPBACK,
        port: int = 0,
    ) -> None:
        super().__init__(host=host, port=port)
        self.kubernetes = kubernetes
        self.databases = list(databases)
        self.environment = environment
        # None is a server from before Koordinator support.
        self.koordinator = koordinator
        self.digest = DigestGuard(ACCESS_KEY, SECRET_KEY, digest_algorithm)
        self.page_size = 100
        # Where its paging links point: behind a proxy, not at the address that clients use.
        self.link_origin: str | None = None
        # Given the name of each call and its body, to change before it is sent.
        self.rewrite: Callable[[str, Json], object] | None = None

    @property
    def settings(self) -> Json:
        keys = {"access_key": ACCESS_KEY, "secret_key": SECRET_KEY}
        return {"url": self.url, "environment": self.environment} | keys

    def routes(self) -> Sequence[Route]:
        environment = "/environments/{environment}"
        organization = "/organizations/{organization}"
        return [
            self._route("environment", environment, self._environment),
            self._route("nodes", f"{environment}/nodes", self._nodes),
            self._route("summary", f"{environment}/koordinatorReservations/summary", self._summary),
            self._route("databases", "/clusters", self._databases),
            self._route("organization_databases", f"{organization}/clusters", self._databases),
            self._route("database", f"{organization}/clusters/{{name}}", self._database),
        ]

    def call_name(self, route: Route, request: Request) -> str:
        return route.name if "Authorization" in request.headers else "challenge"

    def not_found(self, request: Request) -> Response:
        return _error(404, "no such path")

    def _route(self, name: str, path: str, answer: Callable[[Request], Json]) -> Route:
        async def endpoint(request: Request) -> Response:
            if not self._admits(request):
                return _error(401, "not signed in", {"WWW-Authenticate": self.digest.challenge()})
            try:
                body = answer(request)
            except _NotFound as missing:
                return _error(404, f"{missing} not found")
            if self.rewrite:
                self.rewrite(name, body)
            return json_response(body)

        return Route(f"/admin/v1{path}", endpoint, name=name)

    def _admits(self, request: Request) -> bool:
        scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Bearer":
            return credentials == TOKEN
        path, query = request.scope["raw_path"], request.scope["query_string"]
        target = (path + b"?" + query if query else path).decode()
        return scheme == "Digest" and self.digest.admits(credentials, request.method, target)

    def _environment(self, request: Request) -> Json:
        self._check_environment(request)
        organizations = {each.organization for each in self.databases if not each.environment}
        return bodies.environment(self.environment, organizations, self.koordinator)

    def _nodes(self, request: Request) -> Json:
        self._check_environment(request)
        return {"items": bodies.nodes(self.kubernetes.objects("nodes"), self._reservations())}

    def _summary(self, request: Request) -> Json:
        self._check_environment(request)
        if self.koordinator is None:
            raise _NotFound("path")
        return bodies.summary(self._reservations(), self.koordinator)

    def _databases(self, request: Request) -> Json:
        organization = request.path_params.get("organization")
        environment = request.query_params.get("environmentName") if organization else None
        items = [
            bodies.database_item(each, self.environment)
            for each in self.databases
            if organization in (None, each.organization)
            and environment in (None, each.environment or self.environment)
        ]
        return self._page(items, request)

    def _page(self, items: list[Json], request: Request) -> Json:
        start = int(request.query_params.get("offset", 0))
        end = start + self.page_size
        links: Json = {"totalSize": len(items)}
        if end < len(items):
            following = request.url.include_query_params(offset=end, limit=self.page_size)
            links["next"] = f"{self.link_origin or self.url}{following.path}?{following.query}"
        return {"items": items[start:end], "pageResult": links}

    def _database(self, request: Request) -> Json:
        wanted = request.path_params["organization"], request.path_params["name"]
        for each in self.databases:
            if (each.organization, each.name) == wanted:
                return bodies.database(each, self.environment, self.koordinator)
        raise _NotFound("cluster")

    def _check_environment(self, request: Request) -> None:
        if request.path_params["environment"] != self.environment:
            raise _NotFound("environment")

    def _reservations(self) -> list[bodies.Classed]:
        if not self.koordinator:
            return []
        return bodies.classed(self.kubernetes.objects("reservations"), CLASS_LABEL)


def _error(code: int, message: str, headers: dict[str, str] | None = None) -> Response:
    body = {"code": code, "reason": HTTPStatus(code).phrase, "message": message}
    return json_response(body, code, headers)
