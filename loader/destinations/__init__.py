"""Where rows go. Each database's driver is imported only by the processes that connect to it."""
