"""The calls that check_clients.py judges, made with the generated Python client."""

import json
import sys

import pca_client as pca

given = json.load(sys.stdin)
client = pca.ApiClient(pca.Configuration(host=given["url"], access_token=given["key"]))
models, pictures = pca.ModelsApi(client), pca.PicturesApi(client)
got = {}

model = models.fit_model(pca.FitModelRequest(data=given["rows"], columns=given["columns"], n_components=13))
file_model = models.fit_model_file(given["file"], feature_columns=given["chosen"], variance_threshold=0.8, whiten=True)
got["model"], got["file_model"] = model, file_model
got["derived"] = models.derive_model(file_model.id, pca.DeriveModelRequest(n_components=1))

scores = models.transform(model.id, pca.TransformRequest(data=given["rows"]))
inverse = models.inverse_transform(model.id, pca.InverseTransformRequest(data=scores.data, model_id=scores.model_id))
got["scores"], got["inverse"] = scores.data, inverse.data
got["csv"] = models.transform_file(
    model.id, given["file"], n_components=2, label_columns=["cultivar"], format="csv"
).decode()
got["plot"] = pictures.get_plot(model.id, "scree", format="png").hex()

gaps = given["gaps"].encode()
got["gaps"] = pca.Table.from_json(models.transform_file(file_model.id, gaps, missing="drop"))
wide = models.fit_model(pca.FitModelRequest(data=given["rows"][:3]))
got["diagnostics"] = models.get_diagnostics(wide.id)

export = models.export_model(model.id)
models.delete_model(model.id)
got["imported"] = models.import_model(export)

try:
    models.fit_model_file(gaps)
except pca.ApiException as error:
    got["problem"] = error.data

json.dump(got, sys.stdout, default=lambda answer: answer.to_dict())
