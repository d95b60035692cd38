"""Turns pipelines and catalogs into the runtime's work. Every mistake found here is found before a row moves."""
