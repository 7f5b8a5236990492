"""The options that say how to read a table."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from app.options import NA_VALUES, Marker, Name, Options, Text

MOST_HEADER_ROWS = 100

_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " "}
_ASCII_MARKS = "".join(mark for mark in map(chr, range(1, 128)) if not mark.isalnum() and mark not in '"\r\n')


def _one_of(marks: str, complaint: str) -> AfterValidator:
    def checked(value: str) -> str:
        if (mark := _SPELLED_OUT.get(value, value)) not in set(marks):
            raise ValueError(complaint)
        return mark

    return AfterValidator(checked)


_DELIMITER = _one_of(_ASCII_MARKS, "It must be one ASCII mark, such as a comma or a semicolon, or 'tab' or 'space'")
_DECIMAL = _one_of(".,", "It must be a point or a comma")
_THOUSANDS = _one_of(".,'’ \xa0\u202f", "It must be a point, a comma, an apostrophe or a space")


class ReadOptions(Options):
    na_values: list[Marker] = NA_VALUES
    delimiter: Annotated[str, _DELIMITER] | None = Field(
        default=None, description="The mark between fields; one space means any run of blanks. Detected if not given."
    )
    decimal: Annotated[str, _DECIMAL] | None = Field(
        default=None, description="The decimal mark, a point or a comma. Detected if not given."
    )
    thousands: Annotated[str, _THOUSANDS] | None = Field(
        default=None, description="The mark between groups of digits. Detected if not given."
    )
    header: bool | None = Field(
        default=None, description="Whether the first row names the columns. Detected if not given."
    )
    skip_rows: int | None = Field(
        default=None, ge=0, le=1_000_000, description="The number of lines above the table. Detected if not given."
    )
    header_rows: int | None = Field(
        default=None,
        ge=1,
        le=MOST_HEADER_ROWS,
        description="The number of lines that the header takes. Names come from the first; if any of those repeat, "
        "the later lines are joined on. Detected if not given.",
    )
    skip_footer: int | None = Field(
        default=None, ge=0, le=100_000, description="Leave out this many last lines, not counting blank ones."
    )
    ignore_columns: list[Name] | None = Field(
        default=None,
        description="Columns of the file as saved, left out before anything else, transpose included. x3 is the third "
        "column, whatever its name.",
    )
    sheet: Text | None = Field(
        default=None, description="A workbook's sheet, by name. The first that has cells if not given."
    )
    skip_hidden: bool | None = Field(
        default=None, description="Leave out the hidden rows of an .xlsx sheet. False if not given."
    )
    encoding: str | None = Field(
        default=None, description="The text encoding, such as cp1252. If not given: the charset, or else UTF-8."
    )
    transpose: bool | None = Field(
        default=None, description="The file has a variable in each row, so flip it first. False if not given."
    )
    pivot_index: Name | None = Field(
        default=None, description="For a long table, with a line for each cell: the column that names the cell's row."
    )
    pivot_columns: Name | None = Field(default=None, description="The column that names the cell's column.")
    pivot_values: Name | None = Field(default=None, description="The column that holds the cell's value.")
    pivot_fill: float | None = Field(
        default=None, description="The value of an absent cell; 0 keeps the table sparse. Missing if not given."
    )
    exact_labels: bool | None = Field(
        default=None,
        description="True gives labels back as sent: with their blanks, and in CSV with no ' before what a spreadsheet "
        "would take for a formula. In Parquet and Arrow a typed table's labels keep their types, unless this is false.",
    )

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("decimal and thousands must be different marks")
        if self.header is False and self.header_rows and not self.transpose:
            raise ValueError("header=false says that there is no header, but header_rows gives its size")
        named = [self.pivot_index, self.pivot_columns, self.pivot_values]
        if not all(named) and (any(named) or self.pivot_fill is not None):
            raise ValueError("A pivot needs all of pivot_index, pivot_columns and pivot_values")
        return self
