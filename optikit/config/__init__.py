"""Reading what users write: TOML files, their settings and overrides, and the Python that they name."""
