// The calls that check_clients.py judges, made with the generated TypeScript client.

import { readFileSync } from "node:fs";
import * as pca from "pca-client";

async function main() {
  const given = JSON.parse(readFileSync(0, "utf8"));
  const configuration = new pca.Configuration({ basePath: given.url, accessToken: given.key });
  const models = new pca.ModelsApi(configuration);
  const pictures = new pca.PicturesApi(configuration);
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

  const exported = await models.exportModel({ model: model.id });
  await models.deleteModel({ model: model.id });
  got.imported = await models.importModel({ model_export: exported });

  got.problem = await models
    .fitModelFile({ file: gaps })
    .catch(async (error: pca.ResponseError) => pca.ProblemFromJSON(await error.response.json()));

  console.log(JSON.stringify(got));
}

main();
