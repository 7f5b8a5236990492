generatorName: go
gitHost: example.com
gitUserId: pca
gitRepoId: client
additionalProperties:
  packageName: pca
