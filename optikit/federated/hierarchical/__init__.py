"""Client-edge-cloud training on a shared uplink."""
