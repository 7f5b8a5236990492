"""How a route is declared. One declaration serves both the endpoint and its part of the OpenAPI document."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, get_args

from fastapi import Request
from pydantic.alias_generators import to_camel

from app.api.http.options import OptionsT
from app.model.model import Model
from app.options import Options
from app.service.context import Service
from app.tables.source import Scratch, Source
from app.tables.upload import Upload

KEY_FIELD = "idempotency_key"  # the Idempotency-Key, as a field of a form


@dataclass
class Call(Generic[OptionsT]):
    """A request on its way, and all that a handler is given."""

    operation: "Operation"
    service: Service
    path: dict[str, str]
    request: Request
    scratch: Scratch = field(default_factory=Scratch)
    idempotency_key: str = ""
    digest: str = ""  # of the request, under that key
    body: Source = field(init=False)
    receiving: asyncio.Task[None] | None = None  # while the body may still be arriving
    is_read: bool = False  # whether the members below are filled in
    options: OptionsT = field(init=False)
    format: Any = field(init=False)  # one of the operation's `formats`
    model: Model = field(init=False)  # this and the next two only if the operation asks for them
    upload: Upload = field(init=False)
    document: dict[str, Any] = field(init=False)
    status: int | None = None  # for a handler to set, if it is not the first of the operation's
    response_headers: dict[str, str] = field(default_factory=dict)

    @property
    def sent_options(self) -> dict[str, Any]:
        return self.options.model_dump(mode="json", exclude_unset=True) if self.is_read else {}


Handler = Callable[[Call[Any]], object]  # `answers.respond` says what it may return
Shortcut = Callable[[Model, bytes], bytes | None]


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Handler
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
    loads_model: bool = False  # the {model} in its path; a router assumes so if there is one
    headers: tuple[str, ...] = ()  # the request headers that it obeys, for the document
    # Of a route that makes a model or a job: its answer again, given that id. It then takes an Idempotency-Key, and
    # reads its {model} from the store, since an alias in the cache may have been moved.
    replay: Callable[[Call[Any], str], object] | None = None
    documented: bool = True
    # Tried first on a small JSON body with no query string. It gives the JSON answer, or None to pass.
    shortcut: Shortcut | None = None

    @property
    def paths(self) -> list[str]:
        return [self.path, f"{self.path}/file"] if self.body == "table" else [self.path]


class Router:
    """The operations on one resource."""

    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.operations: list[Operation] = []

    def route(self, method: str, path: str, **details: Any) -> Callable[[Handler], Handler]:
        """A handler's name is the operation's id, and its docstring the description. Its annotations name the
        options and, unless `answer` is given, the answer."""

        def add(handler: Handler) -> Handler:
            (options,) = get_args(handler.__annotations__["call"])
            details.setdefault("answer", handler.__annotations__["return"])
            details.setdefault("loads_model", "{model}" in path)
            self.operations.append(Operation(method, path, handler, to_camel(handler.__name__), options, **details))
            return handler

        return add
