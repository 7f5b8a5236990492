"""Any ordinary pydantic option can be declared: it is read from text and from JSON, and described to generators."""

from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from app.api.http.openapi import describe
from app.api.http.operations import Call, Router
from app.api.http.options import read_options
from app.errors import InvalidInput
from app.options import Name, Options


class Ordinary(Options):
    center: bool = True
    scaling: Literal["standard", "none"] = "standard"
    tags: list[Annotated[str, Field(max_length=5)]] = Field(default=[], max_length=2)
    names: Annotated[tuple[Name, ...], "a note"] | None = None
    rate: Annotated[float, Field(gt=0)] = 0.01
    count: int | Literal["all"] | None = None
    size: int | float = 1
    mode: Literal["a"] | Literal["b"] = "a"

    @field_validator("rate")
    @classmethod
    def _not_one(cls, value):
        if value == 1:
            raise ValueError("It cannot be certain")
        return value


class Reply(BaseModel):
    value: int | float | None
    note: str = ""


@pytest.mark.parametrize(
    ("name", "texts", "member", "expected"),
    [
        ("center", ["true"], True, True),
        ("center", ["false"], False, False),
        ("scaling", ["standard"], "standard", "standard"),
        ("tags", ["a", "b"], ["a", "b"], ["a", "b"]),
        ("names", [" 1"], 1, ("1",)),
        ("rate", ["2"], 2, 2.0),
        ("count", ["3"], 3.0, 3),
        ("count", ["all"], "all", "all"),
        ("size", ["0.5"], 0.5, 0.5),
    ],
)
def test_only_what_was_sent_counts_as_set(name, texts, member, expected):
    as_text = read_options(Ordinary, [("mode", ""), *((name, text) for text in texts)], {})
    for options in as_text, read_options(Ordinary, [], {"mode": None, name: member}):
        assert options.model_dump(exclude_unset=True) == {name: expected}


@pytest.mark.parametrize(
    ("name", "value"), [("center", 1), ("tags", ["too long"]), ("tags", [*"abc"]), ("rate", 1), ("count", "some")]
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(InvalidInput, match=f"^{name} cannot be"):
        read_options(Ordinary, [], {name: value})


def test_the_document_shows_one_plain_type_for_each():
    router = Router("tests")

    @router.route("POST", "/", body="document", matrices={"axes": "Rows."})
    def try_out(call: Call[Ordinary]) -> Reply: ...

    schemas = describe([router])["components"]["schemas"]
    members = schemas["TryOutRequest"]["properties"]
    assert {name: member["type"] for name, member in members.items()} == {
        "center": "boolean",
        "rate": "number",
        "count": "integer",
        "size": "number",
        **dict.fromkeys(["scaling", "mode"], "string"),
        **dict.fromkeys(["tags", "names", "axes"], "array"),
    }
    assert not any("default" in member for member in members.values())
    assert (members["mode"]["enum"], schemas["TryOutRequest"]["required"]) == (["a", "b"], ["axes"])
    assert schemas["Reply"]["properties"]["value"] == {"type": ["number", "null"], "format": "double"}
