"""What is kept: models, aliases and jobs, over one small interface to blobs."""
