"""The one reader of tables in every format, for data and for timings alike."""
