"""Time one library on the rows in a .npy file, and print the seconds and the answer. A first call is not counted."""

import json
import sys
import time

import numpy as np

task, path, argument = sys.argv[1:]
rows = np.load(path)


def faiss_fit(rows):
    import faiss

    pca = faiss.PCAMatrix(rows.shape[1], int(argument))
    pca.train(rows)
    return faiss.vector_to_array(pca.eigenvalues)[: pca.d_out] / (len(rows) - 1)


def onedal_fit(rows):
    from sklearnex.decomposition import PCA

    return PCA(int(argument), svd_solver="covariance_eigh").fit(rows).explained_variance_


def faiss_transform():
    """`argument` is a file with the model, so that both sides apply the same one."""
    import faiss

    model = np.load(argument)
    pca = faiss.PCAMatrix(*model["components"].shape[::-1])
    faiss.copy_array_to_vector(model["components"].astype(np.float32).ravel(), pca.A)
    faiss.copy_array_to_vector(-(model["components"] @ model["mean"]).astype(np.float32), pca.b)
    pca.is_trained = True
    return lambda rows: pca.apply(rows)[-1]


work = faiss_transform() if task == "faiss-transform" else {"faiss-fit": faiss_fit, "onedal-fit": onedal_fit}[task]
work(rows[:10_000])
start = time.perf_counter()
answer = work(rows)
print(json.dumps([time.perf_counter() - start, answer.tolist()]))
