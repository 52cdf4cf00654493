# Fits each problem that glmnet.py sends, and replies with the time and the path.
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)  # a path must not end early
input <- file("stdin", "rb")
output <- file("/dev/stdout", "wb", raw = TRUE)
receive <- function() readBin(input, "double", readBin(input, "double"))
send <- function(values) writeBin(as.double(c(length(values), values)), output)

while (length(family <- readBin(input, "double"))) {
  family <- c("gaussian", "binomial", "poisson", "multinomial")[family]
  shape <- as.integer(receive())
  x <- receive()
  rows <- as.integer(receive())
  starts <- as.integer(receive())
  if (length(starts)) x <- new("dgCMatrix", x = x, i = rows, p = starts, Dim = shape)
  else dim(x) <- shape
  y <- receive()
  lambda <- receive()
  alpha <- receive()
  thresh <- receive()
  if (family %in% c("binomial", "multinomial")) y <- factor(y)

  started <- Sys.time()
  fit <- glmnet(x, y, family, alpha = alpha, lambda = lambda, thresh = thresh,
                standardize = FALSE, maxit = 1e8)
  send(as.double(Sys.time()) - as.double(started))

  # A column for each strength, with the classes one below another.
  beta <- if (is.list(fit$beta)) do.call(rbind, fit$beta) else fit$beta
  for (part in list(beta@x, beta@i, beta@p, fit$a0)) send(part)
  flush(output)
}
