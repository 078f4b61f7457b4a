"""The constants that tune the searches. Reckoned seconds are those of the work model, `work`.

A poor value costs time or leaves a wider gap, but cannot make an answer or a bound wrong.
"""

# ---- Relaxed designs by Newton steps

WORKING_SET = 80  # candidates kept for each parameter
SMALLEST_WORKING_SET = 1000
SAMPLED = 0.3  # the share of the first working set that is drawn at random
SPREAD_CANDIDATES = 10  # for each parameter: a first design spans so many of the best of that set, and of the rest
SCREENED_WORK = 4e-4  # reckoned seconds of a pass, from which ruling candidates out first saves time
SCREENED_SHARE = 0.4  # of the candidates: to pick out and score more takes as long as to score all
LOWEST_PRICE = 0.99  # the share of the main row's price that a screened pass allows it to fall to
WHITENED_QP = 90  # variables from which LAPACK factorises the Hessian in less time than DAQP
MAX_PASSES = 200  # over all the candidates, each followed by steps on a new working set
MAX_STEPS = 100  # on one working set
FIRST_TOLERANCE = 0.02  # on the first working set, which is only a guess
FINEST_TOLERANCE = 1e-4  # on a later one, as a share of the gap before it
PROGRESS = 0.1  # the share of its gap that a pass must close, or it has stalled
STALLED_PASSES = 3  # in a row, after which more are taken to be no use
ENTERING = 2  # candidates for each parameter at each step
FEWEST_ENTERING = 16
MOST_SWAPPED = 30  # under tight caps, the entering candidates grow up to this to match those that change places
LEAST_APPEAL = -0.005  # of an entering candidate
FIRST_PAD = 0.1  # on the information, once there is a feasible design
FIRST_RIDGE = 1e-3
RIDGE_SHARE = 1 / 30  # of the gap: what damps a step, within the two limits below
LEAST_RIDGE = 1e-9
MOST_RIDGE = 3e-3
ENOUGH_DESCENT = 0.05  # the share of the predicted fall that a step must achieve
SHORTEST_STEP = 1e-4
DAMPING_STEP = 100  # by which a failed step multiplies the ridge
MOST_DAMPING = 1e6  # in all

# ---- Relaxed designs by multiplicative steps, where a QP would be too large

MANY_ROWS = 150  # of constraints, past which no dense QP or Newton system is formed
MANY_PARAMETERS = 100  # past which designs have too many points for the QP
POINTS_EACH = 4  # unless there are no more candidates than this many for each of those parameters
QP_VARIABLES = 1000  # past which a barrier takes over from the QP, and no branching is tried
MULTIPLICATIVE_STEPS = 400
STEP_GROWTH = 1.3  # after each step that lowers the loss
LONGEST_STEP = 200.0
MULTIPLICATIVE_PAD = 1e-3  # times the gap
PROJECTION_STEPS = 60  # of L-BFGS-B on the rows' prices

# ---- Relaxed designs by a barrier, for E, G, worst cases and designs with very many points

ROUGH_GAP = 1e-2  # of the relaxed design that starts it
FIRST_SOFTNESS = 0.3
SOFTNESS_FALL = 0.2  # at each step along the central path
CENTRED = 0.05  # the Newton decrement, over the softness, below which it may fall
TO_BOUNDARY = 0.99  # the share of the way to a limit that one step may go
FULL_STEP = 0.5  # a shorter one says nothing of how near the centre is
BARRIER_STEPS = 300
BARRIER_PATH = 25  # the steps that must fit in the time allowed, or the barrier would gain nothing
BARRIER_CANDIDATES = 4000  # in one Newton system, which then takes about a second
BARRIER_ENTERING = 4  # candidates for each parameter, at most, whenever the softness falls
FEWEST_BARRIER_ENTERING = 60
MOST_CORRECTIONS = 30  # steps at one softness
LAST_SOFTNESS = 0.3  # times the gap
SCORE_NOISE = 0.1  # times the Newton decrement over the softness: how far the scores may be from those at the centre

# ---- Relaxed designs by cvxpy, for least efficiencies, named solvers, and whatever the steps above leave open

CONIC_START_GAP = 1e-3  # of the relaxed design that picks the first working set
WHOLE_MODEL = 300  # candidates up to which a working set saves nothing
CONIC_ROUNDS = 40  # of adding to the working set
CONIC_STALLS = 4  # rounds in a row that may fail to narrow the gap
CONIC_PROGRESS = 0.01  # the share of the gap that counts as narrowing it
CONIC_ENTERING = 10  # candidates for each parameter in each round
FEWEST_CONIC_ENTERING = 100
CONIC_GUARD = 20.0  # seconds by the clock without a time limit; a semidefinite program can take hours
RELAXED_WORK = 10.0  # reckoned seconds, at an effort of 1, after which a relaxed design is left as it is
CONIC_WORK = 60.0  # reckoned seconds, likewise, past which cvxpy is not tried for the last digits

# ---- Bounds for whole runs

ROOT_GAP = 1e-6  # to which the relaxations are solved, if the work allows
ROOT_WORK = 0.7  # reckoned seconds that they may take at an effort of 1
ROOT_SHARE = 1 / 50  # of the incumbent's gap: a relaxation that is this near its optimum is enough to branch on
ROOT_ENOUGH = 2e-3  # and it must be this near in any case
LIFTED_ROWS = 600  # the most, with two for each indicator, of the relaxation that has the indicators as variables
PLAIN_TURN = 0.03  # reckoned seconds for a relaxation that ignores a rank that binds, before the next form begins
RANK_STEPS = 100  # on a relaxation that counts rank. Where its optimum is on a corner, more only zigzag
OMISSION_CANDIDATES = 400  # the most for the bound by omission, which decomposes their covariance
OMISSION_SHARE = 0.3  # of the candidates that must be run before that bound can be the tighter
BRANCHING_CANDIDATES = 5000  # left after removal by reduced cost
STORED_CELLS = 10_000_000  # in the nodes that wait; past it the search goes depth first
NODE_STEPS = 8  # Newton steps at a node; one is usually enough
NODE_ENTERING = 8  # the fewest candidates that may enter at a node; otherwise one for each parameter
NODE_RIDGE = 1e-5
NODE_PAD = 1e-10
SINGULAR_NODE_PAD = 1e-6  # where the best design may be singular
START_PAD = 1e-4  # for the first step, from a relaxed design that may be singular
FIRST_RISE = 0.3  # of the loss above the cutoff that a node's first step may make
LATER_RISE = 0.02
BACKTRACK = 0.7  # shortens a step that rises by more
SETTLED = 20  # a node is split once its own gap is within this multiple of the distance to the cutoff
DAMAGE_RIDGE = 0.02  # on the Hessian that picks the count to split
ROOT_CONIC_WORK = 0.2  # reckoned seconds of a conic relaxation that a search always gets round to
LOADING_CVXPY = 1.0  # seconds that must be left by the clock before cvxpy is loaded
LOADING_PYOMO = 0.3  # reckoned seconds; a search within another that has no more work does not load Pyomo for a proof
MODEL_WAIT = 0.02  # reckoned seconds of walks that may close the gap before Pyomo is loaded
FEW_PARAMETERS = 2  # so few tangents describe such a criterion that the Pyomo model can beat branching
BRANCHING_FIRST = 0.05  # reckoned seconds of branching before the model gets its turn on such a problem
MODEL_TURN = 1.0  # and of that turn
RETRY = 0.05  # reckoned seconds for which a prover waits for a better incumbent to rule out more candidates

# ---- The exchange

FRESH = 0.15  # the share of walks that start from a new rounding
LED = 0.3  # the share of the others that a walk under the mean leads, where the criterion is a maximum
ROUNDED_ROWS = 3  # with more rows than this, a linear program does most of the rounding
MOST_TRIMMED = 10  # runs that are dropped from a design for a larger budget; with more, rounding is as good a start
FIRST_UNIVERSE = 20_000  # the most candidates that the first walk considers
UNIVERSE = 140_000  # and a later one
POOL = 400  # candidates that a run may move to until the pool is next drawn
LEAVING = 80  # candidates that a run may move from
LEAVING_NOISE = 0.02  # added to their appeal when there are more to choose from
SHORTLIST = 24  # moves scored exactly, where the table of changes is only a guide
PRICED = 1_000_000  # rows times candidates, past which the pool is drawn without pricing the constraints
POOL_MOVES = (20, 40)  # between draws of the pool: the more, the more a draw costs
TENURE = (10, 55)  # the range of a walk's longest bar on returning to a candidate, in moves
FIRST_BAR = 25  # moves for which the candidates that a disturbance emptied stay barred
STAY_SHARE = 0.1  # of the design's points: the longest bar on leaving a candidate
PATIENCE = (60, 200)  # moves without a better design before a walk ends; a tenth of the candidates within these
SPREAD_PATIENCE = 0.4  # or this many times the square of the design's points, since long walks pay on large designs
INDICATOR_PATIENCE = 30  # under indicators, restarts matter more
WALK_PAD = 1e-7
SINGULAR_WALK_PAD = 1e-5  # where the best design may be singular
LONGEST_SILENCE = 0.01  # reckoned seconds of moves between looks at the clock
DISTURBED = (0.1, 0.5)  # the range of the share of a design's points that a disturbance empties
CLOSE_INDICATOR = 0.85  # under indicators, the chance that it empties those of one indicator instead
CLOSING_NOISE = (0.3, 1.0)  # the range of a factor on the runs of each, when the indicator with the fewest must close
TRANSPLANT = 0.6  # then the chance that their runs move to an unused one
MANAGE_WITHOUT = 0.2  # and the chance that no unused one may open at first
TRANSPLANT_TRIES = 30  # unused indicators that are scored
TRANSPLANT_GREED = 0.4  # the chance of taking the best of them, and failing that of the next
PRICE_STEP = 1.3  # the factor by which the price of breaking a constraint rises or falls at each move
PRICE_RANGE = (1 / 30, 1e4)  # as multiples of what a typical run is worth
FIRM_PRICE = 100  # that multiple for exact sizes of disjoint sets, which moves within a set can keep

# ---- Flips, for main effects at two levels

FLIP_CELLS = 20_000  # signs in all the walks of a round, which then stay in the cache
FLIP_MOVES = 400  # in a round
FRESH_FLIPS = 25  # moves between inversions, which clear the rounding errors of the updates
FIRST_FLIP_PAD = 0.05  # on the information, for the first of those
FLIP_TENURE = (0.03, 0.4)  # the range of a walk's longest bar on flipping a sign back, in moves for each sign
FLIP_BAR = (0.3, 1.0)  # the range of each bar, as a share of that
LEAST_FLIP_RATIO = 0.05  # the share of the determinant that a flip must keep, or the updates would lose their digits
LEVEL_FLIPS = 1e-3  # flips are level with the other walks while their best loss is this near the incumbent's
MOVES_FOR_FLIPS = {"level": 0.25, "behind": 3.0}  # the other walks' work, as a multiple of that of the flips

# ---- Choosing the indicators to open

OPENING_INDICATORS = 1000  # the most for which it is tried
OPENING_MEMBERS = 100  # the most candidates under one indicator
OPENING_ROWS = 4  # and the most budgets
MOVES_FOR_OPENINGS = {"finding": 2.0, "repeating": 20.0}  # the walks' work, as a multiple of that of its last move
SUGGESTED = 0.7  # the share of walks that start from its best suggestion, if any may beat the incumbent
OPENING_CELLS = 150_000  # regressors in all the choices that one move compares
OPENING_ROUNDS = ((2, 20), (8, 4))  # multiplicative steps, and the choices that are kept after them
OPENING_SEED = 0.1  # of an even share of the budgets, for each candidate of an indicator that stays open
OPENING_TRACE_STEP = 0.6  # the power of a score that multiplies a count, for a trace. It is 1 for D
FREE_RUNS = 100  # a run is taken to cost at least the budgets over this many times its limit
OPENING_BAR = (2, 10)  # the range of the bar on opening an indicator again, in moves
OPENING_STAY = (1, 3)  # and on closing it again
OPENING_PATIENCE = 12  # moves without a better choice before it starts again
OPENING_GAIN = 1e-3  # the least fall in the loss that counts as better

# ---- Sharing the work between designs and bounds

HEAD_START = 0.01  # reckoned seconds, for a rough relaxation and then for the exchange, before any proof
HEAD_START_TANGENTS = 8  # a large relaxation gets the time for this many instead, up to ROOT_WORK
MANY_RUNS = 6  # for each parameter, from which rounding a better relaxation is the quickest gain
SHARES = {  # of the work that goes to the bound
    "rounding": 0.8,  # the relaxation is unfinished, and the runs are many
    "uninformed": 0.5,  # its own gap is a large part of the incumbent's
    "relaxing": 0.12,  # it is unfinished, but nearly as good as it will get
    "trying": 0.5,  # the proof has just begun
    "closing": 0.88,  # it has closed enough of the gap to be worth finishing
    "certain": 0.97,  # and the walks have long found nothing new
    "settled": 0.3,  # it is slow, but the walks keep finding one value
    "slow": 0.1,
}
UNINFORMED = 0.05  # the own gap of a large or a further relaxation, above which its share is "uninformed"
TRYING = 0.05  # reckoned seconds of proof that count as just begun
SETTLED_WALKS = 2  # from fresh starts that end at the incumbent's value
CERTAIN_WALKS = 10
CLOSING = 0.3  # the part of the root's gap that makes a proof worth finishing
SETTLED_CLOSING = 0.05  # the same, once the walks have settled
RANK_PROMISE = 0.02  # the gap within which a bound that counts rank is worth branching on, as each node tightens it
GRACE = 5.0  # reckoned seconds, at an effort of 1, for which a search with no design goes on
TIMED_GRACE = 0.1  # the same under a time limit

# ---- Regions

POLISH_VARIABLES = 400  # a step costs their cube
POLISH_STEPS = 100
POLISH_SOFTNESS = (3.0, 0.3, 0.03, 0.003, 0.0003)  # of a maximum, in turn
POLISH_TOLERANCE = 1e-4  # times the softness
REGION_ROUNDS = 12  # of listing a relaxed design's neighbours
ROUND_STEP = 0.3  # the share of a range by which the neighbours differ, to the power of the round
FINEST_STEP = 1e-4
MANY_POINTS = 100  # beyond which a design has too many neighbours to list them all
FEW_POINTS = 12  # up to which one run more or fewer changes the best places of the rest
RECOUNTS = 4  # of those changes that are tried in each cycle
SCATTERS = 3  # polishes from random points in each cycle, for E and G
SHORT_LIST = 300  # random points, besides the relaxed design's, on which whole runs start
SHORT_LIST_WORK = 0.3  # reckoned seconds for that start
SHORT_LIST_SHARE = 1 / 12  # or this share of a short time limit
GUIDE_SHARE = 1 / 3  # of a time limit, at most, for the relaxed design
WIDE_GAP = 0.02  # to which it is solved where the parameters are many
WIDE_PARAMETERS = 18  # from which it is skipped on a grid of levels, if the runs are few
WIDE_CONTINUOUS_PARAMETERS = 60  # the same on ranges, where it is worth more: it finds the levels
FEW_RUNS = 4  # for each parameter
BOUND_SHARE = 0.06  # of a time limit that a bound is reckoned to take, where no relaxed solve has shown that
TIME_MARGIN = 1.5  # times the slowest solve on a list: the time kept for the last
MOST_SWEEPS = 60  # in one cycle of annealing; the cycles double up to this
HEAT = 0.6  # the first temperature, as a share of what the gentlest move typically costs at a local optimum
COOLED = 0.2  # the last, as a share of the first
DESCENT_GAIN = 1e-4  # a sweep that gains less ends a descent
SWEEP_STEPS = (-2.5, -0.5)  # the range of the logarithm to base 10 of a move, as a share of its factor's range
CLIMB_STEPS = (-2.0, -0.5)  # the same for a relaxed design's points
POINT_MOVES = 100  # from one point
SWEEP_VISITS = 300  # points in one sweep
CLIMBERS = 1000
CLIMBS = 6
NEAR_LEVELS = 6  # a listed factor moves at most this many levels at once, or to an end
COVERED_RANGES = 3  # up to which matching the relaxed design on a list ends the search of a region
TIED_ROUNDS = 3  # of solving on a list and polishing, where runs keep apart or have correlated errors
TIED_LIST_WORK = 0.3  # reckoned seconds for each of those solves
LOOSENED = 0.85  # the share of a least distance that holds on the list in every other round

# ---- Outer approximation

OUTER_CANDIDATES = 20_000  # left after removal by reduced cost
CUT_NEIGHBOURS = 3  # designs next to each answer that get cuts too
NEIGHBOUR_CUT_CANDIDATES = 80  # up to which those save more solves than they slow
MASTER_NODES = 200  # for the first solves; doubled whenever a solve teaches nothing
MOST_MASTER_NODES = 10**9  # HiGHS counts them in 32 bits
NODE_WORK = 0.005  # reckoned seconds that a solve gets for each node that it is allowed
LEAST_MASTER_WORK = 0.25  # and that it gets when the search's work is nearly spent
MASTER_GUARD = 10.0  # seconds by the clock for one solve when there is no time limit
MASTER_GAP_SHARE = 1 / 20  # of the search's gap so far, to which the master is solved
LOOSEST_MASTER_GAP = 0.02
CONFLICT_NODES = 2000  # for showing that some constraints cannot hold together

# ---- Designs inside a host model

HOST_ROOT_ROUNDS = 20  # of tangents on the linear relaxation, before any integer is asked for
HOST_ROOT_GAIN = 1e-4  # the share of the bound that such a round must add
HOST_ROOT_WORK = 0.25  # and the reckoned seconds that they may all take, at an effort of 1
HOST_STALLS = 6  # solves of the master that may teach nothing, where no design can be ruled out by name
HOST_GRACE = 4.0  # times the usual work, while there is no answer at all
HOST_GUARD = 20.0  # seconds by the clock for a host without integers, when there is no time limit
GOOD_GAIN = 0.9  # a step that leaves less than this share of the gap is soon taken again
GLANCE = 0.05  # reckoned seconds for the first search of a projected problem; doubled at each return to it
ALONE_SHARE = 0.6  # of the work, for a projected problem whose first design suits the host
RAISES = 4  # of the amount spent, when a design misses the variance that the host requires
SPENDING_RANGE = (-0.1, 1.0)  # of the way from the best answer's spending to the relaxation's, for further searches
BRIEF_WORK = 0.2  # reckoned seconds for one solve that completes a design, or picks switches or a move
LAST_SECONDS = 0.5  # by the clock, for completing a design that was found at the time limit
MENU = 240  # moves offered to the host for each design
MENU_TARGETS = 150  # candidates that a run may move to, besides those that have been in use
MOST_CUT_ENTRIES = 10_000  # candidates times parameters, up to which the master gets cuts at every design found
CONIC_ATTEMPTS = 3  # at one conic solve, each with shorter steps and a wider margin
SUMS_KEPT = 8  # of the rows on the counts that are learnt from the host's duals, the latest
CEILING_GROWTH = 8  # of the allowance above the least objective, while no answer has been found below it
CEILING_SHRINKAGE = 4  # a new stage starts when an answer cuts that allowance by this factor, so that its scales fit
