"""The least that FastAPI can do for a transform: one model, no checks, no options and no metrics."""

import os
from pathlib import Path

import joblib
import numpy as np
import orjson
from fastapi import FastAPI, Request, Response

scaler, pca = joblib.load(Path(os.environ["MODELS"]) / "model.joblib")
projection = (pca.components_ / scaler.scale_).T
app = FastAPI(openapi_url=None)


@app.post("/transform")
async def transform(request: Request):
    scores = (np.array(orjson.loads(await request.body())["data"]) - scaler.mean_) @ projection
    return Response(orjson.dumps({"data": scores}, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json")


@app.get("/health")
async def health():
    return {"status": "ok"}
