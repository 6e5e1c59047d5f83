"""A recurrent box regressor."""
