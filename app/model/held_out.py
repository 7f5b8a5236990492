"""What a model keeps of its held-out rows."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from app.core.arrays import Matrix
from app.core.limits import PROBABILITIES

Quantiles = Annotated[
    list[Annotated[float, Field(ge=0)]], Field(min_length=len(PROBABILITIES), max_length=len(PROBABILITIES))
]


class HeldOutLimits(BaseModel):
    """The values of T² and of Q that a new normal row exceeds with fixed probabilities, from 1 down to 0.00001.

    `rare_changes` is the share of rows that change a column which is otherwise constant. `residual_eigenvalue` is
    Σλ² ÷ Σλ over the components left out, where the model does not list them.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    t2: Quantiles
    q: Quantiles
    rare_changes: float = Field(ge=0, le=1)
    residual_eigenvalue: float | None = Field(default=None, gt=0)

    @property
    def tail(self) -> Matrix:
        return np.array([self.t2, self.q])
