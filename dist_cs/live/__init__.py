"""Score rows as they happen, with the scores of a batch: the state's folder, `Live`, and the service."""
