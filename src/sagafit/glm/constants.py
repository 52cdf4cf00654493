"""The thresholds of the linear-model solver. Work is in nanoseconds, roughly."""

MAX_ITER = 10_000

# Limits.
LARGEST_MATRIX = 4200  # the side of a Hessian that is held as a matrix
POLL = 5e7  # the work between returns to Python
DIRECT = 3e6  # the work of a pass above which Python splits it among threads
SHARED = 1.5e4  # the least work for each thread, in a pass that the driver splits itself
HELPED = 7e5  # the work that is worth starting those threads for
MOST_HELPED = 8  # threads
OVERHEAD = 2e4  # the work of an iteration, beside its pass

# The plan: when a Hessian is a matrix.
FEW_COLUMNS = 100  # always, with one class
SPARSE = 0.2  # the share of stored entries below which data count as sparse
HESSIAN_PASSES = 60  # the most passes that it may cost, on dense data
SPARSE_PASSES = 16  # on sparse data
SELECTING_PASSES = 4  # on sparse data, for one fit that selects columns
PATH_REUSES = 10  # how many times as much it may cost on a path
LOOSE_REUSES = 2  # the same, if the matrix only bounds the Hessian
BY_CLASS_PASSES = 25  # beyond these, and the work SMALL, each class gets a Hessian of its own
SMALL = 5e6
EXACT_HESSIAN = 10  # Poisson models' Hessians that Cox's own may cost, beside the work SMALL

# The plan: otherwise.
TALL, TALL_SQUARED = 15, 6  # rows for each column, above which SAGA beats coordinate descent
DUAL_EPOCHS = 40  # before dual ascent hands over
SAGA_EPOCHS = 25, 150  # before SAGA does: the least and the most
UNCORRELATED_PASSES = 100  # before conjugate gradients do, if they went first
HANDOVER = 10  # the next solver's Hessians that any other may cost

# Working sets.
FIRST_COLUMNS = 100  # ten times as many if they are sparse
SCREENED_TOGETHER = 8  # strengths whose dual points are multiplied with all of X at once
LIKELY, IMMINENT = 0.8, 0.95  # gradients, against the kink: to join a set, and to renew it
ROUGH, FINE = 0.1, 1e-5  # the share of the objective that a step must gain, before the last set
ROUGH_GAP = 0.05  # the share of it that SAGA's guess at the gap must reach there

# Newton's method.
SAMPLE = 8  # rows for each column in the first Hessian
SAMPLE_GROWTH = 1.6
GRAM_PASSES = 25  # the cost below which the squared loss takes all rows at once
GOOD_RATE = 1e-4  # by which a step with a new Hessian reduces the decrement
MEMORY = 8  # of L-BFGS
REACH = 0.2  # 1 / how far a damped step of one coefficient may move a prediction
NEAR = 1e-6  # the decrement, against the objective, from which steps are not damped
FORCING = 0.1  # the share of the residual that an inexact step leaves
FLAT = 1e-14  # the share of a raw curvature that may be rounding
DAMPING = 1e-10  # of a Cholesky factor's diagonal
MOST_PRODUCTS = 250  # in one run of conjugate gradients
SWEEPS = 4  # over sparse columns, before conjugate gradients are tried

# Fits in stages.
STAGE_ITER = 1000  # the most iterations in one
FIRST_ACCURACY = 1e-2  # the first one's tolerance
STAGE_ACCURACY = 0.03  # a later one's, against what the last left of the gap
GOOD_STAGE = 20  # a stage that reduces the gap less than this sharpens the envelope
SHARPENING, SHARPEST = 6, 1e-9  # by this factor, down to this share of a typical residual
NEAR_SHARE, NEAR_ROWS = 16, 3  # the rows near a kink: one in so many, and so many for each column
HANDED_STEP = 0.03  # against the natural step, to go on from another method's multipliers
NEAR_STAGES, NEAR_STEPS = 3, 5  # that find those rows, and the most steps in each
DUAL_ENTRIES = 15  # in a row: for each so many, dual ascent may be that much stiffer
IDLE_STAGES = 6  # without progress
FIRST_STIFFNESS, STIFFEST = 1e3, 1e7  # of a monotone link's quadratic term, against the curvature
MOST_STAGES = 200  # for a parameter to settle
FIRST_PARAMETER_STEPS = 150

# Stopping.
PATIENCE = 3  # steps without progress
CREEPING = 4  # whole steps in a row that leave most of the decrement
SETTLED = 0.5  # times √tol: how far the next step of one coefficient may move a prediction
POLISHED = 1e-5  # a further factor on that, for a fit whose pass is less work than CHEAP
CHEAP = 1e4
EAGER = 5e5  # the work of a pass above which one is spent on the dual point, to save iterations
RESOLVED = 1e10  # the largest condition number at which a Gram matrix is believed
MOST_REFINED = 20  # penalised directions beyond that, each of which takes passes to resolve
WELL_CONDITIONED = 1e3  # the largest at which least squares goes without refinement
NEGLIGIBLE = 1e-3  # the loss below which a row that fails the dual correction gets no slope
TRUSTED = 0.4  # how far the dual correction may move a prediction of a self-concordant loss
