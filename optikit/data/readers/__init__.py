"""One reader for each kind of data. Each has `read(files, settings, reading) -> Dataset`."""
