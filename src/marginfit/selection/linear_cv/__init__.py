"""Linear models that choose their own penalty, with scikit-learn's interfaces."""
