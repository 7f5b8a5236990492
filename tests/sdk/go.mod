module calls

go 1.23

require example.com/pca/client v0.0.0

replace example.com/pca/client => ../../build/sdk/go
