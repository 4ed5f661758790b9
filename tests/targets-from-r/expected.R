# Rscript expected.R, in this folder: simulate data.csv, and store R's answers in expected.json.
library(survival); library(quantreg); library(MASS); library(glmnet); library(sandwich)
set.seed(1)
n <- 150
d <- data.frame(
  a = round(rnorm(n), 3), b = round(runif(n, 0, 5), 3), g = sample(c("p", "q", "r"), n, TRUE),
  site = sample(c("east", "west"), n, TRUE), w = round(runif(n, 0.5, 3), 2), id = rep(1:30, 5),
  shift = round(rnorm(n, 0, 0.3), 2)
)
score <- 0.6 * d$a - 0.2 * d$b + 0.7 * (d$g == "q")
d$cost <- round(10 + 3 * score + (1 + d$b / 3) * rt(n, 4), 4)
d$grade <- findInterval(score + rlogis(n), c(-1.5, -0.2, 1)) + 1
due <- rexp(n, exp(score) / 12); leaving <- rexp(n, 1 / 30)
d$time <- ceiling(pmin(due, leaving)); d$status <- as.integer(due <= leaving)
d$entry <- floor(d$time * runif(n) * rbinom(n, 1, 0.5))
write.csv(d, "data.csv", row.names = FALSE)

quantile_case <- function(tau, terms, weighted = FALSE) {
  d$v <- if (weighted) d$w else rep(1, n)
  fit <- rq(as.formula(paste("cost ~", terms)), tau, d, weights = v)
  table <- summary(fit, se = "nid")$coefficients
  r <- d$cost - model.matrix(formula(fit), d) %*% coef(fit)
  list(quantile = tau, terms = terms, weighted = weighted, coef = unname(table[, 1]), se = unname(table[, 2]),
       p = unname(table[, 4]), loss = weighted.mean(r * (tau - (r < 0)), d$v))
}

ordinal_case <- function(terms, weighted = FALSE) {
  d$v <- if (weighted) round(d$w) + 1 else rep(1, n)
  formula <- as.formula(paste("factor(grade) ~", terms))
  control <- list(reltol = 1e-16, maxit = 10000, ndeps = rep(1e-5, 7))
  fit <- polr(formula, d, weights = v, Hess = TRUE, control = control)
  for (again in 1:5)
    fit <- polr(formula, d, weights = v, Hess = TRUE, control = control, start = c(coef(fit), fit$zeta))
  places <- c(5:7, 1:4)
  list(terms = terms, weighted = weighted, coef = unname(c(fit$zeta, coef(fit))),
       se = unname(sqrt(diag(vcov(fit)))[places]), deviance = fit$deviance,
       chances = unname(fitted(fit)[1:3, ]))
}

cox_case <- function(formula, weighted = FALSE, clustered = FALSE, robust = weighted || clustered) {
  d$v <- if (weighted) d$w / mean(d$w) else rep(1, n)
  d$unit <- if (clustered) d$id else 1:n
  control <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 100)
  plain <- coxph(as.formula(formula), d, weights = v, control = control, robust = FALSE, model = TRUE)
  fit <- if (robust) coxph(as.formula(formula), d, weights = v, control = control, cluster = unit) else plain
  curves <- summary(survfit(plain, d[1:2, ]), times = c(3, 10), extend = TRUE)
  list(formula = formula, weighted = weighted, clustered = clustered, robust = robust,
       coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), loglik = plain$loglik,
       concordance = concordance(plain)$concordance, zph = unname(cox.zph(plain)$table[, "chisq"]),
       survival = as.vector(curves$surv), martingale = unname(residuals(plain)[1:5]))
}

lasso_case <- function(l1_ratio, stratified) {
  y <- if (stratified) stratifySurv(Surv(d$entry, d$time, d$status), d$site) else Surv(d$time, d$status)
  alphas <- c(0.15, 0.06, 0.01)
  fit <- glmnet(as.matrix(d[c("a", "b", "w", "shift")]), y, "cox", alpha = l1_ratio, lambda = alphas,
                cox.ties = "efron", control = list(thresh = 1e-20, maxit = 1e7))
  list(l1_ratio = l1_ratio, stratified = stratified, alphas = alphas, coef = t(unname(as.matrix(fit$beta))))
}

expected <- list(
  quantile = list(quantile_case(0.5, "a + b"), quantile_case(0.83, "a + b + g"), quantile_case(0.27, "a + g", TRUE)),
  ordinal = list(ordinal_case("a + b + g"), ordinal_case("a + b + g + offset(shift)", TRUE)),
  cox = list(
    cox_case("Surv(time, status) ~ a + b + g"),
    cox_case("Surv(time, status) ~ a + b + g", robust = TRUE),
    cox_case("Surv(time, status) ~ a + g + strata(site)", weighted = TRUE),
    cox_case("Surv(entry, time, status) ~ a + b + offset(shift)"),
    cox_case("Surv(entry, time, status) ~ a * b + g + strata(site)", TRUE, TRUE)
  ),
  lasso = list(lasso_case(1, FALSE), lasso_case(0.5, TRUE))
)
writeLines(jsonlite::toJSON(expected, digits = 12, auto_unbox = TRUE), "expected.json")
