"""Jobs: fits and transforms of files where they lie, through the same readers and core as an upload."""
