"""Fit a CSV file with no HTTP, and print the seconds and the eigenvalues. Imports and a first call are not counted."""

import io
import json
import sys
import time

import pandas as pd
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

path, engine, n_components = sys.argv[1:]


def fit(file, count):
    return make_pipeline(StandardScaler(), PCA(count)).fit(pd.read_csv(file, engine=engine).to_numpy())[-1]


fit(io.BytesIO(b"a,b\n1,2\n2,1\n3,5\n"), 1)
start = time.perf_counter()
pca = fit(path, int(n_components))
print(json.dumps([time.perf_counter() - start, pca.explained_variance_.tolist()]))
