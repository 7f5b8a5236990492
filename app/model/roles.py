"""The roles that options give to a table's columns. A column of numbers that has none is analysed."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Indexes, Matrix
from app.options import Options


@dataclass(frozen=True)
class Role:
    """A column that has a role is also carried through to responses, as a label."""

    name: str
    option: str  # which names the columns
    in_fit: bool = False  # rows that are fitted or appended must have it
    in_use: bool = False  # so must rows that the model is applied to
    is_number: bool = False  # it reaches the encoder in a block's `supplementary`, and not as text

    def columns(self, options: Options) -> list[str]:
        named = getattr(options, self.option)
        return named if isinstance(named, list) else [named] * bool(named)

    def value_of(self, columns: list[str]) -> list[str] | str | None:
        """The option's value that names these columns."""
        return columns if self.option.endswith("columns") else next(iter(columns), None)


LABEL = Role("label", "label_columns")
ROLES = (
    LABEL,
    Role("category", "categorical_columns", in_fit=True, in_use=True),
    Role("weight", "weight_column", in_fit=True, is_number=True),
    Role("target", "target_column", in_fit=True, is_number=True),  # or text, if it is a category too
)


@dataclass(frozen=True)
class Target:
    """The column that a model predicts. A fit summarises it beside the analysed columns, which it never shapes."""

    name: str
    classes: list[str] | None = None  # sorted; None if it holds numbers

    @property
    def outputs(self) -> list[str]:
        """What a prediction has a value for, and the summary a column."""
        return ["prediction"] if self.classes is None else self.classes

    def indicators(self, codes: Indexes) -> Matrix:
        """(n, classes), from each row's place among the classes. NaN for a row that has none."""
        places = np.arange(len(self.outputs) or 1)
        return np.where(codes[:, np.newaxis] < 0, np.nan, codes[:, np.newaxis] == places)


def needed_columns(options: Options, *, for_fit: bool) -> tuple[list[str], list[str]]:
    """The columns that a table must have besides the analysed numbers: those read as text, and as numbers."""
    roles = [role for role in ROLES if (role.in_fit if for_fit else role.in_use)]
    unused = [name for role in ROLES if role.in_fit and role not in roles for name in role.columns(options)]
    text = [name for role in roles if not role.is_number for name in role.columns(options) if name not in unused]
    return text, [name for role in roles if role.is_number for name in role.columns(options) if name not in text]
