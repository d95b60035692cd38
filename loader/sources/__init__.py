"""Where rows come from: one module a format."""
