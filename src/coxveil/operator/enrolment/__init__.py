"""How parties join a study: their homes, the coordinator's folder, and the files that pass between them."""
