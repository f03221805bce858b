"""One reader for each kind of data. Its `read(files, settings, reading)` gives `Signals` or `Examples`."""
