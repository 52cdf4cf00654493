"""Every threshold of the linear-model solver. Work is in nanoseconds, roughly."""

MAX_ITER = 10_000

# Limits.
LARGEST_MATRIX = 4200  # the side of a Hessian that is held as a matrix
POLL = 5e7  # the work between returns to Python
WORTH_THREADS = 3e5  # the work of a pass that is worth waking a thread for

# The plan.
OVERHEAD = 2e4  # the work of an iteration, beside its pass
FEW_COLUMNS = 100  # whose Hessian is always a matrix
TALL, TALL_SQUARED = 15, 6  # rows for each column, above which SAGA beats coordinate descent
SPARSE_PASSES = 16  # the most passes that a Hessian matrix may cost where single rows are cheap
SAGA_EPOCHS = 25  # at least, before SAGA hands over
DUAL_EPOCHS = 40  # before dual ascent hands over
SPARSE = 0.2  # the share of stored entries below which steps on single rows can pay
HESSIAN_PASSES = 60  # the most passes that a Hessian matrix may cost, for one fit
GRAM_PASSES = 25  # below which the squared loss takes all rows at once
PATH_REUSES = 10  # how many times as much it may cost on a path
BY_CLASS_PASSES = 25  # the cost of a multinomial Hessian above which each class gets its own
SMALL = 5e6  # work on a Hessian that is never worth saving so
SAMPLE = 8  # rows for each column in the first Hessian
SAMPLE_GROWTH = 1.6

# Working sets.
FIRST_COLUMNS = 100
SCREENED_TOGETHER = 8  # strengths whose dual points are multiplied with all of X at once
LIKELY, IMMINENT = 0.8, 0.95  # gradients, against the kink: to join a set, and to renew it
ROUGH, FINE = 0.1, 1e-5  # of the objective: what a step must gain, if a set is not the last

# Newton's method.
MEMORY = 8  # of L-BFGS
DAMPING = 1e-10  # of a Cholesky factor's diagonal
GOOD_RATE = 1e-4  # by which a step with a new Hessian reduces the decrement
FORCING = 0.1  # the relative residual at which conjugate gradients end
MOST_PRODUCTS = 250  # in one run of conjugate gradients
SWEEPS = 4  # over sparse columns, before conjugate gradients are tried
REACH = 0.2  # 1 / how far a damped step of one coefficient may move a prediction
NEAR = 1e-6  # the decrement, against the objective, from which steps are not damped
PATIENCE = 3  # steps without progress

# Stopping.
SETTLED = 0.5  # times √tol: how far the next step of one coefficient may move a prediction
POLISHED = 1e-5  # a further factor on that, for a fit whose passes cost less than
CHEAP = 1e4
EAGER = 2e6  # the work of a pass above which one is spent on the dual point, to save iterations
RESOLVED = 1e10  # the largest condition number at which a Gram matrix is believed
WELL_CONDITIONED = 1e3  # the largest at which least squares goes without refinement
TRUSTED = 0.4  # how far the dual correction may move a prediction of a self-concordant loss
