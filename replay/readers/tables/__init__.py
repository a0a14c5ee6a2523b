"""Tables in CSV, Parquet, xlsx or a pandas frame, with their columns mapped to field names."""
