"""The base of every set of options, and the types that several of them share."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _number_as_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


def _marker(value: str) -> str:
    if re.fullmatch(r"\s*-?[1-9][0-9]{0,2},[0-9]{3}\s*", value):
        raise ValueError("It can mean two numbers. Write it with a decimal point, and no mark between thousands")
    return value


AS_TEXT = BeforeValidator(_number_as_text)
Text = Annotated[str, AS_TEXT]
Name = Annotated[Text, AfterValidator(str.strip)]
Marker = Annotated[Text, AfterValidator(_marker)]

NA_VALUES: Any = Field(
    default=[],
    max_length=1000,
    description="More cells that mean 'missing', besides an empty one, NA, N/A, NaN and null in any case. "
    "A plain number matches by value. A model keeps these and applies them to later tables.",
)


class Options(BaseModel):
    """`model_fields_set` tells an option that was sent from one that has its default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
