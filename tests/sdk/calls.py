"""The calls that check_clients.py judges, made with the generated Python client."""

import json
import sys

import pca_client as pca

given = json.load(sys.stdin)
client = pca.ApiClient(pca.Configuration(host=given["url"], access_token=given["key"]))
models, pictures, aliases = pca.ModelsApi(client), pca.PicturesApi(client), pca.AliasesApi(client)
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

sheeted = models.fit_transform_file(given["named"].encode(), samples=given["sheet"].encode())
got["sheeted"] = pca.Table.from_json(sheeted)
request = pca.FitModelRequest(data=given["rows"], columns=given["columns"], target_column="hue", n_components=12)
got["regression"] = models.get_regression(models.fit_model(request).id)

rows, file = given["rows"], given["file"]
tagged = pca.FitModelRequest(data=rows, n_components=2, center=False, tags=["a", "b ü"], ttl_seconds=3600)
uncentred = models.fit_model(tagged, idempotency_key="rows")
roles = {"categorical_columns": ["cultivar"], "weight_column": "magnesium", "tags": ["a"], "idempotency_key": "file"}
mixed = models.fit_model_file(file, **roles)
got["again"] = [models.fit_model(tagged, idempotency_key="rows").id, models.fit_model_file(file, **roles).id]
got["tagged"] = models.list_models(tag=["a", "b ü"]).items
got["unstored"] = models.fit_transform(
    pca.FitTransformRequest(data=rows, n_components=2, store=False, unit_length=True)
)

created = aliases.set_alias_with_http_info("live", pca.SetAliasRequest(model_id=model.id), if_none_match="*")
got["etag"] = etag = created.headers["etag"]
got["moved"] = aliases.set_alias("live", pca.SetAliasRequest(model_id=file_model.id), if_match=etag)
try:
    aliases.delete_alias("live", if_match=etag)
except pca.ApiException as error:
    got["stale"] = error.data

truncated = models.fit_model(pca.FitModelRequest(data=rows, n_components=2, solver="truncated"))
calibrated = models.calibrate_file(file_model.id, file, false_alarm_rate=0.25)
foreign = models.import_parameters(pca.ImportParametersRequest(**given["parameters"]))
got["drift"] = models.measure_drift(model.id, pca.MeasureDriftRequest(data=rows[:59]))
got["imputed"] = pca.Table.from_json(models.impute_file(file_model.id, gaps))
got["onnx"] = models.get_onnx(model.id, dtype="float64").hex()

got["originals"], got["imported"] = [model, uncentred, mixed, truncated, calibrated, foreign], []
for original in got["originals"]:
    export = models.export_model(original.id)
    models.delete_model(original.id)
    got["imported"].append(models.import_model(export))

try:
    models.fit_model_file(gaps)
except pca.ApiException as error:
    got["problem"] = error.data

json.dump(got, sys.stdout, default=lambda answer: answer.to_dict())
