# Rscript peers.R JOB FOLDER TOL: read the arrays in FOLDER, and write the time and the answer.
arguments <- commandArgs(trailingOnly = TRUE)
job <- arguments[1]
tol <- as.numeric(arguments[3])
at <- function(name) file.path(arguments[2], name)
read <- function(name) readBin(at(name), "double", file.size(at(name)) / 8)
need <- function(package) if (!require(package, character.only = TRUE)) quit(status = 3)

shape <- read("shape")
y <- read("y")
alphas <- read("alphas")
X <- if (file.exists(at("X"))) {
  matrix(read("X"), shape[1], dimnames = list(NULL, paste0("x", seq_len(shape[2]))))
} else {
  Matrix::sparseMatrix(i = read("rows") + 1, p = read("starts"), x = read("values"), dims = shape)
}

if (job %in% c("gaussian", "binomial", "multinomial", "poisson")) {
  need("glmnet")
  glmnet::glmnet.control(fdev = 0, devmax = 1)
  solve <- function() suppressWarnings(glmnet::glmnet(
    X, y, family = job, lambda = alphas, standardize = FALSE, thresh = tol, maxit = 1e8,
    alpha = read("l1_ratio")
  ))
  answer <- function(fit) unlist(lapply(c(coef(fit)), as.matrix), use.names = FALSE)
} else if (job == "cv") {
  need("glmnet")
  glmnet::glmnet.control(fdev = 0, devmax = 1)
  solve <- function() suppressWarnings(glmnet::cv.glmnet(
    X, y, lambda = alphas, foldid = read("folds"), standardize = FALSE, thresh = tol, maxit = 1e8
  ))
  answer <- function(fit) fit$cvm
} else if (startsWith(job, "nested-")) { # the lasso at its defaults: on each training set, then all
  need("glmnet")
  folds <- read("folds")
  set.seed(0)
  tune <- function(rows) suppressWarnings(
    glmnet::cv.glmnet(X[rows, ], y[rows], family = sub("nested-", "", job))
  )
  glmnet::cv.glmnet(matrix(rnorm(300), 100), rnorm(100)) # so that loading does not count
  solve <- function() lapply(0:max(folds), function(k) tune(folds != k))
  answer <- function(fits) sapply(fits, function(fit) fit$lambda.min)
} else if (job %in% c("exhaustive", "forward")) {
  need("leaps")
  solve <- function() leaps::regsubsets(X, y, nvmax = ncol(X), method = job, really.big = TRUE)
  answer <- function(fit) fit$ress[, 1]
} else if (job %in% c("feols", "fepois")) {
  need("fixest")
  fixest::setFixest_nthreads(parallel::detectCores())
  data <- data.frame(y, X[, 1:2], apply(X[, 3:5], 2, as.integer))
  solve <- function() get(job)(y ~ x1 + x2 | x3 + x4 + x5, data, vcov = ~x4, fixef.tol = tol)
  answer <- function(fit) c(coef(fit), fixest::se(fit))
} else if (job == "rq") {
  need("quantreg")
  solve <- function() suppressWarnings(rq(y ~ X, tau = alphas, method = "pfn"))
  answer <- coef
} else if (job == "coxph") {
  need("survival")
  y <- matrix(y, ncol = 2, byrow = TRUE)
  solve <- function() coxph(Surv(y[, 1], y[, 2]) ~ X)
  answer <- function(fit) c(coef(fit), sqrt(diag(vcov(fit))))
} else if (job == "coxnet") {
  need("glmnet")
  y <- matrix(y, ncol = 2, byrow = TRUE)
  glmnet::glmnet.control(fdev = 0, devmax = 1)
  solve <- function() suppressWarnings(glmnet::glmnet(
    X, survival::Surv(y[, 1], y[, 2]), family = "cox", lambda = alphas, standardize = FALSE,
    cox.ties = "efron", thresh = tol, maxit = 1e8
  ))
  answer <- function(fit) as.matrix(fit$beta)
} else if (job == "lmer") {
  need("lme4")
  solve <- function() lme4::lmer(y ~ x1 + (1 | x2) + (1 | x3) + (1 | x4), data.frame(y, X))
  answer <- function(fit) coef(summary(fit))[, 1:2]
} else if (job == "lmSubsets") {
  need("lmSubsets")
  solve <- function() lmSubsets::lmSubsets(X, y, nbest = 1)
  answer <- function(fit) c(sum((y - mean(y))^2), deviance(fit))
} else if (job == "bas") {
  need("BAS")
  solve <- function() BAS::bas.lm(
    y ~ ., data.frame(y, X), prior = "g-prior", alpha = length(y), modelprior = BAS::uniform(),
    method = "deterministic", n.models = 2^ncol(X)
  )
  answer <- function(fit) fit$probne0[-1]
} else if (job == "bms") {
  need("BMS")
  solve <- function() BMS::bms(
    data.frame(y, X), g = "UIP", mprior = "uniform", mcmc = "enumerate", user.int = FALSE
  )
  answer <- function(fit) coef(fit, order.by.pip = FALSE)[, "PIP"]
}

seconds <- Inf
for (run in 1:3) { # a quick call is repeated, so that it is warm
  start <- Sys.time()
  fit <- solve()
  seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
  if (seconds > 0.3) break
}
writeBin(c(seconds, as.numeric(answer(fit))), at("out"))
