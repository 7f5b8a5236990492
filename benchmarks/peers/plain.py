"""The service that a competent engineer would write with FastAPI, pandas and scikit-learn."""

import io
import os
import uuid
from functools import lru_cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from fastapi import FastAPI, Request, UploadFile
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

MODELS = Path(os.environ["MODELS"])
app = FastAPI()


class Table(BaseModel):
    data: list[list[float]]


class Model(BaseModel):
    id: uuid.UUID
    explained_variance: list[float]


@app.get("/health")
async def health() -> dict[str, str]:
    return {"status": "ok"}


@app.post("/v1/models", status_code=201)
async def fit_body(request: Request, n_components: int) -> Model:
    return await run_in_threadpool(fit, io.BytesIO(await request.body()), n_components)


@app.post("/v1/models/file", status_code=201)
def fit_file(file: UploadFile, n_components: int) -> Model:
    return fit(file.file, n_components)


@app.post("/v1/models/{model_id}/transform")
def transform(model_id: uuid.UUID, table: Table) -> Table:
    return Table(data=load(model_id).transform(np.array(table.data)).tolist())


def fit(file, n_components):
    rows = pd.read_csv(file).select_dtypes("number").to_numpy()
    pipeline = make_pipeline(StandardScaler(), PCA(n_components)).fit(rows)
    model = Model(id=uuid.uuid4(), explained_variance=pipeline[-1].explained_variance_.tolist())
    joblib.dump(pipeline, MODELS / f"{model.id}.joblib")
    return model


@lru_cache
def load(model_id):
    return joblib.load(MODELS / f"{model_id}.joblib")
