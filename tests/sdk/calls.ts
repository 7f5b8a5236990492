// The calls that check_clients.py judges, made with the generated TypeScript client.

import { readFileSync } from "node:fs";
import * as pca from "pca-client";

async function problem(error: pca.ResponseError) {
  return pca.ProblemFromJSON(await error.response.json());
}

async function main() {
  const given = JSON.parse(readFileSync(0, "utf8"));
  const configuration = new pca.Configuration({ basePath: given.url, accessToken: given.key });
  const models = new pca.ModelsApi(configuration);
  const pictures = new pca.PicturesApi(configuration);
  const aliases = new pca.AliasesApi(configuration);
  const file = new Blob([readFileSync(given.file, "utf8")]);
  const got: Record<string, unknown> = {};

  const model = await models.fitModel({
    fit_model_request: { data: given.rows, columns: given.columns, n_components: 13 },
  });
  const fileModel = await models.fitModelFile({
    file,
    feature_columns: given.chosen,
    variance_threshold: 0.8,
    whiten: true,
  });
  got.model = model;
  got.file_model = fileModel;
  got.derived = await models.deriveModel({ model: fileModel.id, derive_model_request: { n_components: 1 } });

  const scores = await models.transform({ model: model.id, transform_request: { data: given.rows } });
  const inverse = await models.inverseTransform({
    model: model.id,
    inverse_transform_request: { data: scores.data as number[][], model_id: scores.model_id },
  });
  got.scores = scores.data;
  got.inverse = inverse.data;
  const csv = await models.transformFile({
    model: model.id,
    file,
    n_components: 2,
    label_columns: ["cultivar"],
    format: "csv",
  });
  got.csv = await csv.text();
  const plot = await pictures.getPlot({ model: model.id, kind: "scree", format: "png" });
  got.plot = Buffer.from(await plot.arrayBuffer()).toString("hex");

  const gaps = new Blob([given.gaps]);
  const dropped = await models.transformFile({ model: fileModel.id, file: gaps, missing: "drop" });
  got.gaps = pca.TableFromJSON(JSON.parse(await dropped.text()));
  const wide = await models.fitModel({ fit_model_request: { data: given.rows.slice(0, 3) } });
  got.diagnostics = await models.getDiagnostics({ model: wide.id });

  const sheeted = await models.fitTransformFile({ file: new Blob([given.named]), samples: new Blob([given.sheet]) });
  got.sheeted = pca.TableFromJSON(JSON.parse(await sheeted.text()));
  const predictor = await models.fitModel({
    fit_model_request: { data: given.rows, columns: given.columns, target_column: "hue", n_components: 12 },
  });
  got.regression = await models.getRegression({ model: predictor.id });

  const data = given.rows;
  const tagged = {
    fit_model_request: { data, n_components: 2, center: false, tags: ["a", "b ü"], ttl_seconds: 3600 },
    idempotency_key: "rows",
  };
  const uncentred = await models.fitModel(tagged);
  const roles = {
    file,
    categorical_columns: ["cultivar"],
    weight_column: "magnesium",
    tags: ["a"],
    idempotency_key: "file",
  };
  const mixed = await models.fitModelFile(roles);
  got.again = [(await models.fitModel(tagged)).id, (await models.fitModelFile(roles)).id];
  got.tagged = (await models.listModels({ tag: ["a", "b ü"] })).items;
  got.unstored = await models.fitTransform({
    fit_transform_request: { data, n_components: 2, store: false, unit_length: true },
  });

  const name = "live";
  const created = await aliases.setAliasRaw({ name, set_alias_request: { model_id: model.id }, if_none_match: "*" });
  const etag = created.raw.headers.get("ETag")!;
  got.etag = etag;
  got.moved = await aliases.setAlias({ name, set_alias_request: { model_id: fileModel.id }, if_match: etag });
  got.stale = await aliases.deleteAlias({ name, if_match: etag }).catch(problem);

  const truncated = await models.fitModel({ fit_model_request: { data, n_components: 2, solver: "truncated" } });
  const calibrated = await models.calibrateFile({ model: fileModel.id, file, false_alarm_rate: 0.25 });
  const foreign = await models.importParameters({ import_parameters_request: given.parameters });
  got.drift = await models.measureDrift({ model: model.id, measure_drift_request: { data: data.slice(0, 59) } });
  const imputed = await models.imputeFile({ model: fileModel.id, file: gaps });
  got.imputed = pca.TableFromJSON(JSON.parse(await imputed.text()));
  const onnx = await models.getOnnx({ model: model.id, dtype: "float64" });
  got.onnx = Buffer.from(await onnx.arrayBuffer()).toString("hex");

  const originals = [model, uncentred, mixed, truncated, calibrated, foreign];
  const imported = [];
  for (const { id } of originals) {
    const exported = await models.exportModel({ model: id });
    await models.deleteModel({ model: id });
    imported.push(await models.importModel({ model_export: exported }));
  }
  got.originals = originals;
  got.imported = imported;

  got.problem = await models.fitModelFile({ file: gaps }).catch(problem);

  console.log(JSON.stringify(got));
}

main();
