generatorName: python
additionalProperties:
  packageName: pca_client
  projectName: pca-client
