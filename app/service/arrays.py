"""Arrays in answers. They go from NumPy straight to bytes; the annotations only serve the OpenAPI document."""

from typing import Annotated, Any

from pydantic import GetPydanticSchema


def described_as(kind: Any) -> GetPydanticSchema:
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(kind))


Numbers = Annotated[Any, described_as(list[float])]
NumberRows = Annotated[Any, described_as(list[list[float]])]
Cells = Annotated[Any, described_as(list[float | None])]
CellRows = Annotated[Any, described_as(list[list[float | None]])]
