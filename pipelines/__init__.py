"""The built-in pipelines, one TOML file each."""
