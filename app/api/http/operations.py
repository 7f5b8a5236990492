"""How a route is declared. One declaration serves both the endpoint and its part of the OpenAPI document."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from fastapi import Request, Response

from app.errors import Remedy
from app.model.model import Model
from app.options import Options
from app.service.context import Service
from app.tables.source import Scratch
from app.tables.upload import Upload

OptionsT = TypeVar("OptionsT", bound=Options)

KEY_FIELD = "idempotency_key"  # the Idempotency-Key, as a field of a form


@dataclass
class Call(Generic[OptionsT]):
    """All that a handler is given. Each of the last three is there only if the operation asks for it."""

    service: Service
    path: dict[str, str]
    scratch: Scratch
    request: Request
    idempotency_key: str = ""
    digest: str = ""  # of the request, under that key
    is_read: bool = False  # whether the members below are filled in
    options: OptionsT = field(init=False)
    format: Any = field(init=False)  # one of the operation's `formats`
    model: Model = field(init=False)
    upload: Upload = field(init=False)
    document: dict[str, Any] = field(init=False)


Handler = Callable[[Call[Any]], Response]


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    id: str
    options: type[Options] = Options
    # table: rows in any format, also at the path plus /file. options: them alone, as JSON.
    # document: JSON that holds large matrices, and so may be as large as a table.
    body: Literal["table", "options", "document"] | None = None
    # A document's matrices and their descriptions. The call's `document` has them as arrays; the rest are options.
    matrices: Mapping[str, str] = field(default_factory=dict)
    schema: type | None = None  # of a document that the handler checks itself, and so is given whole, as parsed
    answer: type | None = None  # the schema of the JSON answer; `bytes` for a file
    statuses: tuple[int, ...] = (200,)
    formats: tuple[str, ...] = ("json",)  # the first is the default
    # full: only a full key, which is why a new route is closed unless it says otherwise.
    access: Literal["public", "read", "full"] = "full"
    # instant: on the event loop. quick: on a thread at once. heavy: in its turn. by_size: instant or heavy.
    work: Literal["instant", "quick", "heavy", "by_size"] = "quick"
    loads_model: bool = True  # the {model} in its path, if it has one
    headers: tuple[str, ...] = ()  # the request headers that it obeys, for the document
    # Of a route that makes a model or a job: its answer again, given that id. It then takes an Idempotency-Key, and
    # reads its {model} from the store, since an alias in the cache may have been moved.
    replay: Callable[[Call[Any], str], Response] | None = None
    documented: bool = True
    # Tried first on a small JSON body with no query string. It gives the JSON answer, or None to pass.
    shortcut: Callable[[Model, bytes], bytes | None] | None = None

    @property
    def paths(self) -> list[str]:
        return [self.path, f"{self.path}/file"] if self.body == "table" else [self.path]

    def takes(self, remedy: Remedy) -> bool:
        return all(
            value in self.formats if name == "format" else name in self.options.model_fields
            for name, value in remedy.options
        )


class Router:
    """The operations on one resource. A handler's docstring is its summary and description in the document."""

    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.routes: list[tuple[Operation, Handler]] = []

    def route(self, method: str, path: str, operation_id: str, **details: Any) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.routes.append((Operation(method, path, operation_id, **details), handler))
            return handler

        return add
