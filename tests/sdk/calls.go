// The calls that check_clients.py judges, made with the generated Go client.
package main

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"os"

	pca "example.com/pca/client"
)

func main() {
	var given struct {
		URL, Key, File, Gaps string
		Named, Sheet         string
		Columns, Chosen      []string
		Rows                 [][]float64
		Parameters           pca.ImportParametersRequest
	}
	check(json.NewDecoder(os.Stdin).Decode(&given))
	configuration := pca.NewConfiguration()
	configuration.Servers = pca.ServerConfigurations{{URL: given.URL}}
	client := pca.NewAPIClient(configuration)
	models, pictures, aliases := client.ModelsAPI, client.PicturesAPI, client.AliasesAPI
	ctx := context.WithValue(context.Background(), pca.ContextAccessToken, given.Key)
	got := map[string]any{}

	fit := pca.FitModelRequest{Data: given.Rows, Columns: given.Columns, NComponents: pca.PtrInt64(13)}
	model := answer(models.FitModel(ctx).FitModelRequest(fit).Execute())
	fileModel := answer(models.FitModelFile(ctx).File(must(os.Open(given.File))).
		FeatureColumns(given.Chosen).VarianceThreshold(0.8).Whiten(true).Execute())
	got["model"], got["file_model"] = model, fileModel
	got["derived"] = answer(models.DeriveModel(ctx, fileModel.Id).
		DeriveModelRequest(pca.DeriveModelRequest{NComponents: pca.PtrInt64(1)}).Execute())

	scores := answer(models.Transform(ctx, model.Id).TransformRequest(pca.TransformRequest{Data: given.Rows}).Execute())
	back := pca.InverseTransformRequest{Data: plain(scores.Data), ModelId: &scores.ModelId}
	inverse := answer(models.InverseTransform(ctx, model.Id).InverseTransformRequest(back).Execute())
	got["scores"], got["inverse"] = scores.Data, inverse.Data
	got["csv"] = string(download(models.TransformFile(ctx, model.Id).File(must(os.Open(given.File))).
		NComponents(2).LabelColumns([]string{"cultivar"}).Format("csv").Execute()))
	got["plot"] = hex.EncodeToString(download(pictures.GetPlot(ctx, model.Id, "scree").Format("png").Execute()))

	gaps := must(os.CreateTemp("", "gaps"))
	defer os.Remove(gaps.Name())
	must(gaps.WriteString(given.Gaps))
	var dropped pca.Table
	check(json.Unmarshal(download(models.TransformFile(ctx, fileModel.Id).File(must(os.Open(gaps.Name()))).
		Missing("drop").Execute()), &dropped))
	got["gaps"] = dropped
	wide := answer(models.FitModel(ctx).FitModelRequest(pca.FitModelRequest{Data: given.Rows[:3]}).Execute())
	got["diagnostics"] = answer(models.GetDiagnostics(ctx, wide.Id).Execute())

	named, sheet := must(os.CreateTemp("", "named")), must(os.CreateTemp("", "sheet"))
	defer os.Remove(named.Name())
	defer os.Remove(sheet.Name())
	must(named.WriteString(given.Named))
	must(sheet.WriteString(given.Sheet))
	var sheeted pca.Table
	check(json.Unmarshal(download(models.FitTransformFile(ctx).File(must(os.Open(named.Name()))).
		Samples(must(os.Open(sheet.Name()))).Execute()), &sheeted))
	got["sheeted"] = sheeted
	predictor := answer(models.FitModel(ctx).FitModelRequest(pca.FitModelRequest{
		Data: given.Rows, Columns: given.Columns, TargetColumn: pca.PtrString("hue"), NComponents: pca.PtrInt64(12),
	}).Execute())
	got["regression"] = answer(models.GetRegression(ctx, predictor.Id).Execute())

	two := pca.PtrInt64(2)
	tagged := models.FitModel(ctx).IdempotencyKey("rows").FitModelRequest(pca.FitModelRequest{
		Data: given.Rows, NComponents: two, Center: pca.PtrBool(false),
		Tags: []string{"a", "b ü"}, TtlSeconds: pca.PtrInt64(3600),
	})
	roles := models.FitModelFile(ctx).IdempotencyKey("file").
		CategoricalColumns([]string{"cultivar"}).WeightColumn("magnesium").Tags([]string{"a"})
	uncentred, mixed := answer(tagged.Execute()), answer(roles.File(must(os.Open(given.File))).Execute())
	got["again"] = []string{answer(tagged.Execute()).Id, answer(roles.File(must(os.Open(given.File))).Execute()).Id}
	got["tagged"] = answer(models.ListModels(ctx).Tag([]string{"a", "b ü"}).Execute()).Items
	got["unstored"] = answer(models.FitTransform(ctx).FitTransformRequest(pca.FitTransformRequest{
		Data: given.Rows, NComponents: two, Store: pca.PtrBool(false), UnitLength: pca.PtrBool(true),
	}).Execute())

	live := aliases.SetAlias(ctx, "live")
	_, created, err := live.SetAliasRequest(pca.SetAliasRequest{ModelId: model.Id}).IfNoneMatch("*").Execute()
	check(err)
	etag := created.Header.Get("ETag")
	got["etag"] = etag
	got["moved"] = answer(live.SetAliasRequest(pca.SetAliasRequest{ModelId: fileModel.Id}).IfMatch(etag).Execute())
	_, err = aliases.DeleteAlias(ctx, "live").IfMatch(etag).Execute()
	got["stale"] = problem(err)

	truncated := answer(models.FitModel(ctx).
		FitModelRequest(pca.FitModelRequest{Data: given.Rows, NComponents: two, Solver: pca.PtrString("truncated")}).Execute())
	calibrated := answer(models.CalibrateFile(ctx, fileModel.Id).File(must(os.Open(given.File))).
		FalseAlarmRate(0.25).Execute())
	foreign := answer(models.ImportParameters(ctx).ImportParametersRequest(given.Parameters).Execute())
	got["drift"] = answer(models.MeasureDrift(ctx, model.Id).
		MeasureDriftRequest(pca.MeasureDriftRequest{Data: given.Rows[:59]}).Execute())
	var imputed pca.Table
	check(json.Unmarshal(download(models.ImputeFile(ctx, fileModel.Id).File(must(os.Open(gaps.Name()))).Execute()), &imputed))
	got["imputed"] = imputed
	got["onnx"] = hex.EncodeToString(download(models.GetOnnx(ctx, model.Id).Dtype("float64").Execute()))

	originals := []*pca.Model{model, uncentred, mixed, truncated, calibrated, foreign}
	var imported []*pca.Model
	for _, original := range originals {
		export := answer(models.ExportModel(ctx, original.Id).Execute())
		must(models.DeleteModel(ctx, original.Id).Execute())
		imported = append(imported, answer(models.ImportModel(ctx).ModelExport(*export).Execute()))
	}
	got["originals"], got["imported"] = originals, imported

	_, _, err = models.FitModelFile(ctx).File(must(os.Open(gaps.Name()))).Execute()
	got["problem"] = problem(err)

	check(json.NewEncoder(os.Stdout).Encode(got))
}

func problem(err error) pca.Problem {
	return err.(*pca.GenericOpenAPIError).Model().(pca.Problem)
}

func plain(cells [][]*float64) [][]float64 {
	rows := make([][]float64, len(cells))
	for index, row := range cells {
		for _, cell := range row {
			rows[index] = append(rows[index], *cell)
		}
	}
	return rows
}

func download(file *os.File, _ *http.Response, err error) []byte {
	check(err)
	defer os.Remove(file.Name())
	return must(io.ReadAll(file))
}

func answer[T any](value T, _ *http.Response, err error) T {
	return must(value, err)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
