"""Fit the wine table, print the first five rows of scores, and turn them back into measurements."""

import sys
from pathlib import Path

import httpx

address = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"
wine = {"file": ("wine.csv", Path(__file__).with_name("wine.csv").read_bytes())}

with httpx.Client(base_url=f"{address}/v1") as client:
    model = client.post("/models", files=wine).raise_for_status().json()
    print(f"{model['id']} keeps {model['n_components']} of {model['n_features']} components,", end=" ")
    print(f"with {model['retained_variance_ratio']:.1%} of the variance.\n")

    scores = client.post(f"/models/{model['id']}/transform", files=wine).raise_for_status().json()
    print("cultivar", *(f"{name:>7}" for name in scores["columns"]))
    for cultivar, row in zip(scores["labels"]["cultivar"][:5], scores["data"][:5], strict=True):
        print(f"{cultivar:8}", *(f"{score:7.3f}" for score in row))

    restored = client.post(f"/models/{model['id']}/inverse-transform", json=scores).raise_for_status().json()
    print(f"\nFrom its scores alone, the first wine's {restored['columns'][0]} is {restored['data'][0][0]:.2f}.")
