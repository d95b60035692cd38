"""Runs planned work in reader, parser and writer processes. It names no concrete source or destination."""
