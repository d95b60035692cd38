name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --editable ".[dev]"
      - run: ruff check
      - run: ruff format --check
      - run: mypy --platform linux
      - run: mypy --platform darwin
      - run: mypy --platform win32
      - run: lint-imports
      - run: sudo apt-get update -qq && sudo apt-get install -qq -y unixodbc
      - run: pytest -q --fast

  sqlserver:
    name: SQL Server ${{ matrix.version }}, ${{ matrix.collation || 'default collation' }}
    strategy:
      fail-fast: false
      matrix:
        version: [2017, 2022]
        collation: ["", Latin1_General_100_CS_AS, Latin1_General_100_CI_AS_SC_UTF8]
        exclude:
          # UTF-8 collations came with SQL Server 2019.
          - { version: 2017, collation: Latin1_General_100_CI_AS_SC_UTF8 }
        include:
          # Some builds of the 2017 image crash on Linux 6.7 and later, so it gets the oldest runner.
          - { version: 2017, os: ubuntu-22.04 }
          - { version: 2022, os: ubuntu-24.04 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      LOADER_TEST_COLLATION: ${{ matrix.collation }}
    services:
      sqlserver:
        image: mcr.microsoft.com/mssql/server:${{ matrix.version }}-latest
        env:
          ACCEPT_EULA: "Y"
          MSSQL_SA_PASSWORD: Throwaway-2022
        ports: ["1433:1433"]
        # Older images keep sqlcmd in mssql-tools, and newer ones in mssql-tools18.
        options: >-
          --health-cmd "$(ls /opt/mssql-tools*/bin/sqlcmd | tail -n 1) -C -U sa -P Throwaway-2022 -Q 'SELECT 1'"
          --health-interval 5s --health-retries 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install, and find the ODBC driver that the dev extra brings
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y unixodbc
          scripts/setup '[dev]'
          driver=$(find "$PWD/.venv" -path '*debian_ubuntu/x86_64*' -name 'libmsodbcsql-18*')
          server='Server=127.0.0.1,1433;UID=sa;PWD=Throwaway-2022;TrustServerCertificate=yes'
          echo "LOADER_TEST_SQLSERVER=Driver=$driver;$server" >> "$GITHUB_ENV"
      - run: scripts/test --every-target
      - uses: actions/setup-dotnet@v4
        if: ${{ !cancelled() && !matrix.collation }}
        with:
          dotnet-version: "8.0.x"
      - run: scripts/check-tsql
        if: ${{ !cancelled() && !matrix.collation }}

  localdb:
    name: Windows, LocalDB
    # This image brings LocalDB with Visual Studio.
    runs-on: windows-2022
    timeout-minutes: 90
    env:
      LOADER_TEST_SQLSERVER: Driver={ODBC Driver 18 for SQL Server};Server=(localdb)\MSSQLLocalDB;Trusted_Connection=yes
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install Microsoft's ODBC driver
        run: |
          if (-not (Get-OdbcDriver | Where-Object Name -eq 'ODBC Driver 18 for SQL Server')) {
            choco install sqlserver-odbcdriver-18 --yes --no-progress
          }
      - run: sqllocaldb start MSSQLLocalDB
      - run: python -m pip install --editable ".[dev]"
      - run: python -m loader doctor --create-database --target "$env:LOADER_TEST_SQLSERVER;Database=doctor"
      - run: python -m pytest -q -n auto --every-target

  macos:
    name: macOS
    # These runners cannot run containers, so the SQL Server tests skip.
    runs-on: macos-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install unixODBC and PostgreSQL
        run: |
          brew install unixodbc postgresql@17
          echo "$(brew --prefix postgresql@17)/bin" >> "$GITHUB_PATH"
      - run: scripts/test --every-target
        env:
          LC_ALL: en_US.UTF-8

  versions:
    name: Python ${{ matrix.python }}, ${{ matrix.resolution }} dependencies
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", resolution: lowest-direct }
          - { python: "3.14", resolution: highest }
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      LOADER_TEST_POSTGRES: postgresql://postgres:throwaway@127.0.0.1:5432/postgres
    services:
      postgres:
        image: postgres:17
        env:
          POSTGRES_PASSWORD: throwaway
        ports: ["5432:5432"]
        options: --health-cmd "pg_isready -h 127.0.0.1" --health-interval 5s --health-retries 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y unixodbc
          python -m pip install uv pandas polars pytest pytest-xdist 'setuptools>=77'
          uv pip install --system --resolution ${{ matrix.resolution }} --editable '.[postgres,remote]'
      - run: python -m pytest -q -n auto --every-target

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: pypa/cibuildwheel@v2.23.3
        env:
          # The extension uses the stable ABI, so one wheel serves every later Python.
          CIBW_BUILD: cp311-*
          CIBW_ARCHS: auto64
          CIBW_SKIP: "*musllinux*"
          # The test installs pyarrow and DuckDB, whose wheels need this glibc.
          CIBW_MANYLINUX_X86_64_IMAGE: manylinux_2_28
          # The extension is optional, so a build that failed to compile it would still give a wheel.
          CIBW_TEST_COMMAND: >-
            python -c "import loader.sources.fastlane._native, loader.destinations.compiled._rows" &&
            loader sample --scale 0.0001 && loader --all && loader verify
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
