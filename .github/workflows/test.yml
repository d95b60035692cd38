name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  sqlserver:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    services:
      sqlserver:
        image: mcr.microsoft.com/mssql/server:2022-latest
        env:
          ACCEPT_EULA: "Y"
          MSSQL_SA_PASSWORD: Throwaway-2022
        ports: ["1433:1433"]
        options: >-
          --health-cmd "/opt/mssql-tools18/bin/sqlcmd -C -U sa -P Throwaway-2022 -Q 'SELECT 1'"
          --health-interval 5s --health-retries 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install, and find the ODBC driver that the dev extra brings
        run: |
          scripts/setup '[dev]'
          driver=$(find "$PWD/.venv" -path '*debian_ubuntu/x86_64*' -name 'libmsodbcsql-18*')
          server='Server=127.0.0.1,1433;UID=sa;PWD=Throwaway-2022;TrustServerCertificate=yes'
          echo "LOADER_TEST_SQLSERVER=Driver=$driver;$server" >> "$GITHUB_ENV"
      - run: scripts/test

  desktop:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --editable ".[dev]"
      - run: python -m pytest -q -n auto

  wheels:
    strategy:
      matrix:
        os: [ubuntu-24.04, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: pypa/cibuildwheel@v2.23.3
        env:
          # The extension uses the stable ABI, so one wheel serves every later Python.
          CIBW_BUILD: cp311-*
          CIBW_ARCHS: auto64
          CIBW_SKIP: "*musllinux*"
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
