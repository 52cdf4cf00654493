# Fits the problem that cox.py has written, at each tolerance that it then asks for.
suppressMessages(library(survival))
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)  # a path must not end early
input <- file("stdin", "rb")
output <- file("/dev/stdout", "wb", raw = TRUE)
receive <- function() readBin(input, "double", readBin(input, "double"))

shape <- as.integer(receive())
x <- receive()
rows <- as.integer(receive())
starts <- as.integer(receive())
if (length(starts)) {
  x <- new("dgCMatrix", x = x, i = rows, p = starts, Dim = shape)
} else dim(x) <- shape
y <- matrix(receive(), shape[1])
y <- if (ncol(y) == 2) Surv(y[, 1], y[, 2]) else Surv(y[, 1], y[, 2], y[, 3])
group <- receive()
lambda <- receive()
alpha <- receive()
if (length(group) && lambda[1] > 0) y <- stratifySurv(y, group)

while (length(tol <- readBin(input, "double"))) {
  started <- Sys.time()
  beta <- if (lambda[1] > 0) {
    glmnet(x, y, "cox", alpha = alpha, lambda = lambda, thresh = tol, standardize = FALSE,
           maxit = 1e8)$beta
  } else if (length(group)) {
    coxph(y ~ x + strata(group), eps = tol, timefix = FALSE)$coefficients
  } else coxph(y ~ x, eps = tol, timefix = FALSE)$coefficients
  seconds <- as.double(Sys.time()) - as.double(started)
  writeBin(c(length(beta) + 1, seconds, as.vector(beta), use.names = FALSE), output)
  flush(output)
}
