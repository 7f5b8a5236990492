generatorName: typescript-fetch
additionalProperties:
  npmName: pca-client
  supportsES6: true
  # In camel case an answer's members would be sent back under both names, and import refuses the extra ones.
  modelPropertyNaming: original
  paramNaming: snake_case
