"""`bench cases grow`: cases that are made from the oracle's work, or by a model."""
