"""A trained model, to predict with or to export."""
