"""What other tools are told, or tell, about a dataset: OpenLineage and DVC."""
