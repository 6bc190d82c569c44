"""How large things may get. Each limit lies above real use and below what would hang a machine."""

ENCODED_COLUMNS = 100_000
CLASSES = 1_000
COLUMNS_WITH_EFFECTS, EFFECT_LEVELS = 200, 20_000  # of a linear model
PAIRS, COLUMNS_IN_PAIRS = 42, 100
LIBSVM_INDEX = 100_000_000
SQL_SCORES = 200
SQL_NUMBERS = 500_000
MODEL_BYTES = 4 * 2**30
MANIFEST_BYTES = 256 * 2**20
