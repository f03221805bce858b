"""The one reader of CSV, TSV and Parquet files, for data and for timings alike."""
