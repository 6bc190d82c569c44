"""The measured constants that choose between methods, each with the problem that set it.

Work is counted in entries read by a product with X. Problems are named as in docs/speed.md.
"""

# No matrix with a longer side is factorised: it would keep Ctrl-C waiting.
MAX_FACTOR_SIDE = 4000
# A Cholesky factor of side n is n³ over this much work (ridge on Fashion-MNIST).
FACTOR_SPEEDUP = 60.0
# An SVD against a Cholesky factor, and a float32 Hessian against a float64 one (the same).
SVD_FACTORS, FLOAT32_SHARE = 10.0, 0.9
# A float32 Hessian pays from this much work on (ridge on USPS).
WORTH_FLOAT32 = 1e7

# The products that an iterative method takes, if the loss is smooth and if it is not (the squared
# and the plain hinge on a9a and 20 Newsgroups).
PRODUCTS_IF_SMOOTH, PRODUCTS_IF_KINKED = 100.0, 400.0
# The Python around one product, and around one epoch of compiled code (the hinge on heart).
PRODUCT_OVERHEAD, EPOCH_OVERHEAD = 1e5, 1e4

# The work of conjugate gradients, in passes over X, with sampled rows (logistic regression on
# Fashion-MNIST), with a sketch (ridge on the same), in the row space (multinomial on 20 Newsgroups)
# and on float32 tiles (multinomial on letter).
PASSES_IF_SAMPLED, PASSES_IF_SKETCHED, PASSES_IN_ROW_SPACE, PASSES_IF_TILED = 14.0, 15.0, 45.0, 25.0
# The most columns for a sample of rows with one score, and for those tiles (the same).
MOST_SAMPLED_COLUMNS, MOST_TILED_COLUMNS = 2000, 64

# Dual coordinate descent on dense rows (Fashion-MNIST and USPS): the epochs that it takes, and how
# many times as many it may take before Newton's method goes on.
FEWEST_EPOCHS, EPOCHS_PER_ROOT, MOST_EPOCH_OVERRUN = 5.0, 8.0, 3.0
# The overheads of a row and of an epoch there, and what an epoch counts for beside a Hessian.
VISIT_OVERHEAD, DENSE_EPOCH_OVERHEAD, EPOCH_IF_SMOOTH, EPOCH_IF_KINKED = 100.0, 1e6, 1.2, 0.3
# Dense rows this long, with under this share not zero, are read from a sparse copy (MNIST).
LONG_ROW, MOSTLY_ZERO = 256, 0.3
# An epoch over such sparse rows counts for this share of a pass, as most rows drop out (the same).
SPARSE_EPOCH = 0.5
# It suits an L1 part that cuts each weight by what moves a score this many slacks (20 Newsgroups).
LARGEST_DUAL_THRESHOLD = 3.0

# Up to this many columns, a Gram matrix is cheap beside the fit (multinomial on Fashion-MNIST).
NARROW = 1000
# The entries of one such matrix for each class (the same).
MOST_BLOCK_ENTRIES = 2e7
# Up to this many entries, so is an SVD (least squares on riboflavin).
SVD_ENTRIES = 4e6
# Up to this many columns, a Hessian costs no more than reading X again (20,000,000 x 50).
NARROW_IF_REREAD = 200

# Columns are of like size if none has this share of all squares (multinomial on 20 Newsgroups).
EVEN_SHARE = 0.1

# A Hessian this cheap needs no working set (the lasso on diabetes).
TRIVIAL_HESSIAN = 2e5
# Minimising a model with it takes as long as so many factors (the lasso on Fashion-MNIST).
FACTORS_PER_SUBPROBLEM = 3.0
# Working sets that use only exact Hessians take this many times as long (L1 on 20 Newsgroups).
EXACT_SETS_FACTOR = 2.0
# The sweeps that coordinate descent takes, and the Python around one (the lasso on 20 Newsgroups).
USUAL_SWEEPS, SWEEP_OVERHEAD = 25, 1.5e5

# A Hessian is updated, not rebuilt, from this much work per row on (the hinge on USPS and w8a).
WORTH_UPDATING = 30.0

# A tall problem starts from one row in this many, if that leaves so many for each column, times
# the root of the classes, and a Hessian takes so much work (multinomial on letter).
SAMPLE_ONE_IN, SAMPLE_ROWS_PER_COLUMN, WORTH_SAMPLING = 10, 20, 1e7
# From a sample this large, one Newton step on all rows meets the default tol (20,000,000 x 50).
AMPLE_ROWS_PER_WEIGHT = 5000

# With fewer entries, a pass over X costs less than screening does (a logistic path on colon).
WORTH_SCREENING = 3e5
# Screening keeps the columns that would enter at this share of a batch's last strength: up to so
# many, or so many for each one in use (the lasso path on 20 Newsgroups).
SCREENING_MARGIN, FEWEST_SCREENED, SCREENED_PER_USED = 0.9, 1000, 4
# A path keeps a Hessian with up to this side, or more on a large X (the elastic net on prostate);
# and with larger groups, which need no factor of it (groups of five on leukemia).
PATH_HESSIAN_SIDE, GROUP_PATH_HESSIAN_SIDE = 800, 1500
# A Hessian is tall if it has this many rows of X for each of its own.
TALL = 4
# The Python around one of its steps, and the multiply-adds of its Hessian in the time of one entry
# (logistic paths on leukemia and on spam).
STEP_OVERHEAD, HESSIAN_SPEEDUP = 4e5, 24.0
# With fewer, problems side by side would only queue for the GIL (one against rest on glass).
WORTH_THREADS = 200_000

# Kernel problems count their work in multiply-adds of float32.
# Active rows that make at most so many sets are all taken at once (RBF on letter).
SMALLEST_WORKING_SET, WHOLE_WORKING_SET = 384, 1.5
# The most pair steps in a round, and the work of one, for each row of the set (magic, C = 1,000).
SMO_STEPS_PER_ROW, SMO_STEP_WORK = 8, 30.0
# From this many rows on, one pass in random batches gives a cheaper start (RBF on spam).
WORTH_ONLINE_PASS = 3000
# A ν machine starts instead from a fit on one row in this many (NuSVC on magic).
KERNEL_SAMPLE_ONE_IN = 4
# SMO needs another pass over K for this much of a tube's curvature (california in dollars, p = 3).
SMO_CURVATURE_PER_PASS = 100.0
# SMO spends this share of Newton's work before its rate is believed (magic, C = 100,000).
SMO_TRIAL_SHARE = 0.015
# Newton's multiply-adds count this many times, for all its steps and for float64, if the loss is
# smooth and if it is not (california in dollars, and magic at C = 1,000).
KERNEL_NEWTON_IF_SMOOTH, KERNEL_NEWTON_IF_KINKED = 25.0, 30.0
# Its dense matrix and its low-rank factor may hold so many numbers: 320 and 480 MB.
KERNEL_NEWTON_ENTRIES, KERNEL_FACTOR_ENTRIES = 40_000_000, 60_000_000
