.PHONY: bench bench-all bench-pins

bench: $(VENV)/.tools  ## Race the plain service and the floor; name other cases as ARGS="core job"
	$(BIN)/python -m benchmarks $(ARGS)

bench-all: $(VENV)/.tools  ## Run every case in docs/performance.md, and write its figures there
	$(BIN)/python -m benchmarks published --write $(ARGS)

# The peers get our versions of the libraries that do the work, so that a race compares the services alone.
SHARED := numpy|scipy|scikit-learn|joblib|orjson|pyarrow|uvicorn|uvloop|httptools|dask|distributed
pin = echo $(2) | tr ' ' '\n' | $(BIN)/uv pip compile - --constraint build/shared-pins.txt --universal \
	--python-version 3.11 --upgrade --no-header --no-annotate --quiet --output-file benchmarks/peers/$(1).txt

bench-pins: $(VENV)/.tools  ## Move the peers' pinned versions to the newest
	mkdir -p build
	grep -E '^($(SHARED))==' constraints.txt > build/shared-pins.txt
	$(call pin,plain,fastapi 'uvicorn[standard]' python-multipart pandas scikit-learn orjson)
	$(call pin,pandas-pyarrow,pandas pyarrow scikit-learn)
	$(call pin,mlserver,'mlserver>=1.7' mlserver-sklearn httptools)
	$(call pin,bentoml,bentoml scikit-learn uvloop httptools)
	$(call pin,dask-ml,dask-ml distributed pyarrow)
	$(call pin,faiss,faiss-cpu)
	$(call pin,onedal,scikit-learn-intelex)
	$(call pin,prince,prince)
