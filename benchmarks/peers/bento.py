"""A scikit-learn pipeline behind BentoML."""

import os
from pathlib import Path

import bentoml
import joblib
import numpy as np


@bentoml.service(workers=1, logging={"access": {"enabled": False}})
class Transformer:
    def __init__(self):
        self.pipeline = joblib.load(Path(os.environ["MODELS"]) / "model.joblib")

    @bentoml.api
    async def transform(self, data: np.ndarray) -> np.ndarray:  # async spares it a hop to a thread
        return self.pipeline.transform(data)
