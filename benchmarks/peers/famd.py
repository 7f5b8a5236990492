"""Fit a CSV file with prince, and print the seconds and the shares of variance. Imports are not counted."""

import json
import sys
import time

import pandas as pd
import prince

path, engine, n_components = sys.argv[1:]

start = time.perf_counter()
famd = prince.FAMD(n_components=int(n_components), engine=engine, random_state=0).fit(pd.read_csv(path))
print(json.dumps([time.perf_counter() - start, (famd.percentage_of_variance_ / 100).tolist()]))
