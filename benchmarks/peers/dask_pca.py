"""Fit Parquet files with dask-ml on a running cluster, and print the seconds and the eigenvalues."""

import json
import sys
import time

import dask.dataframe as dd
from dask_ml.decomposition import PCA
from dask_ml.preprocessing import StandardScaler
from distributed import Client

address, source, n_components = sys.argv[1:]

with Client(address):
    start = time.perf_counter()
    rows = dd.read_parquet(source).to_dask_array(lengths=True)
    pca = PCA(int(n_components), svd_solver="full").fit(StandardScaler().fit_transform(rows))
    print(json.dumps([time.perf_counter() - start, pca.explained_variance_.tolist()]))
