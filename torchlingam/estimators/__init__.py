"""scikit-learn style classes: they check input, keep names and call the layers below."""
