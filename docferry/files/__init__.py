"""People's files and docferry's own: locations, sources, results and the store."""
