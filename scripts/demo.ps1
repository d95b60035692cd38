# Installs the loader, writes a sample of about a million rows, and loads it into sample/dev.duckdb.
. "$PSScriptRoot/setup.ps1"
Invoke-Python -m loader sample
Invoke-Python -m loader --all --workers 8 `
    --cache-dir sample --schema sample/schema.sql --target duckdb:///sample/dev.duckdb
