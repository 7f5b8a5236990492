"""Fit the wine table, print the first five rows of scores, and turn them back into measurements."""

import sys
from pathlib import Path

from pca_client import Client

wine = Path(__file__).with_name("wine.csv")

with Client(sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000") as client:
    model = client.fit(wine, n_components=2, label_columns=["cultivar"])
    scores = model.transform(wine)
    print(f"{model.n_components} components hold {model.retained_variance_ratio:.1%} of the variance.")
    print(scores[:5].round(3))
    print(f"From its scores alone, the first wine's alcohol is {model.inverse_transform(scores)[0, 0]:.2f}.")
