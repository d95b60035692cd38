# Makes .venv and installs the project in it. The argument, if any, names extras, as in "[dev]".
param([string]$Extras = '')
$ErrorActionPreference = 'Stop'
Set-Location "$PSScriptRoot/.."

function Invoke-Python {
    & .venv/Scripts/python.exe @args
    if ($LASTEXITCODE) { throw "python $args ended with code $LASTEXITCODE" }
}

if (-not (Test-Path .venv/Scripts/python.exe)) { py -3 -m venv .venv }
Invoke-Python -m pip install --quiet --editable ".$Extras"
