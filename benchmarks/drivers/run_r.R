# Runs one R peer for benchmarks/peers.py: Rscript run_r.R FOLDER METHOD CRITERION SECONDS RUNS
# Reads rows, costs and limits from FOLDER, and writes the CPU seconds, then the counts, to FOLDER/answer.

arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[1], name)
method <- arguments[2]
criterion <- arguments[3]
seconds <- as.numeric(arguments[4])
runs <- as.numeric(arguments[5])

# A file of doubles: the number of columns, then the matrix row by row.
read_matrix <- function(name) {
  numbers <- readBin(path(name), "double", file.size(path(name)) / 8)
  matrix(numbers[-1], ncol = numbers[1], byrow = TRUE)
}
cpu <- function() sum(proc.time()[1:2])

# optFederov has no time limit, so it is called again until the time is up. Random starts can be singular.
federov <- function(rows, seconds) {
  candidates <- as.data.frame(rows)
  deadline <- cpu() + seconds
  best <- list(loss = Inf, rows = integer())
  repeat {
    found <- try(AlgDesign::optFederov(~ . - 1, candidates, runs, criterion = criterion), silent = TRUE)
    if (!inherits(found, "try-error")) {
      found$loss <- if (criterion == "D") -found$D else found$A
      if (isTRUE(found$loss < best$loss)) best <- found
    }
    if (cpu() >= deadline) return(tabulate(best$rows, nrow(rows)))
  }
}

# Phi.app only scales the efficiency that is reported. Giving it spares od_KL a relaxed solve.
search <- switch(method,
  optFederov = federov,
  od_REX = function(rows, seconds) {
    OptimalDesign::od_REX(rows, criterion, eff = 0.999999, t.max = seconds, echo = FALSE, track = FALSE)$w.best
  },
  od_KL = function(rows, seconds) {
    OptimalDesign::od_KL(rows, runs, Phi.app = 1, crit = criterion, t.max = seconds, echo = FALSE, track = FALSE)$w.best
  },
  od_RC = function(rows, seconds) {
    OptimalDesign::od_RC(rows, c(read_matrix("limits")), t(read_matrix("costs")), Phi.app = 1, crit = criterion,
                         t.max = seconds, echo = FALSE, track = FALSE)$w.best
  }
)

rows <- read_matrix("rows")
set.seed(0)
# Loading and byte-compiling are not timed: two short calls come first.
few <- if (method == "od_REX") matrix(rnorm(60), 20) else rows
for (call in 1:2) search(few, 0.01)
invisible(gc())
start <- cpu()
counts <- search(rows, seconds)
writeBin(c(cpu() - start, as.double(counts)), path("answer"))
