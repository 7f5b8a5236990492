"""The least that FastAPI can do with an upload: take it in, and keep none of it."""

from fastapi import FastAPI, Request

app = FastAPI(openapi_url=None)


@app.post("/receive")
async def receive(request: Request):
    return sum([len(chunk) async for chunk in request.stream()])


@app.get("/health")
async def health():
    return {"status": "ok"}
