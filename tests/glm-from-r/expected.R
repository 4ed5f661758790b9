# Rscript expected.R, in this folder: simulate data.csv, and store R's answers in expected.json.
set.seed(1)
n <- 80
d <- data.frame(
  a = round(rnorm(n), 2), b = round(runif(n, 0, 5), 2), c = round(rnorm(n), 2),
  g = sample(c("p", "q", "r"), n, TRUE), e = round(runif(n, 0.5, 3), 2),
  w = sample(3:12, n, TRUE), id = rep(1:16, 5)
)
score <- 0.2 + 0.5 * d$a - 0.2 * d$b + 0.6 * (d$g == "q")
d$count <- rpois(n, d$e * exp(score))
d$spread <- rnbinom(n, mu = 3 * d$e * exp(score), size = 1.5)
d$cost <- round(rgamma(n, 3, scale = 400 * exp(score)), 2)
d$claims <- round(rgamma(n, 2 * d$count, scale = 50), 2)
d$hits <- rbinom(n, d$w, plogis(score))
d$won <- rbinom(n, 1, plogis(score + log(d$e)))
write.csv(d, "data.csv", row.names = FALSE, quote = FALSE)

tight <- glm.control(1e-15, 500)
families <- list(
  poisson = poisson(), "quasi-poisson" = quasipoisson(), gamma = Gamma("log"),
  tweedie = statmod::tweedie(var.power = 1.4, link.power = 0),
  logit = binomial(), probit = binomial("probit"), cloglog = binomial("cloglog")
)
targets <- c(
  poisson = "count", "quasi-poisson" = "spread", "negative-binomial" = "spread", gamma = "cost",
  tweedie = "claims", logit = "I(hits / w)", probit = "I(hits / w)", cloglog = "I(hits / w)"
)
fit <- function(name, terms, weighted) {
  formula <- as.formula(paste(targets[name], "~", terms))
  d$weight <- if (weighted) d$w else 1
  if (name == "negative-binomial") {
    return(suppressWarnings(MASS::glm.nb(formula, d, weights = weight, control = tight)))
  }
  found <- suppressWarnings(glm(formula, families[[name]], d, weights = weight, control = tight))
  for (again in 1:10) { # scoring converges slowly, and stops on the deviance alone
    found <- glm(formula, families[[name]], d, weights = weight, start = coef(found), control = tight)
  }
  found
}
fits <- list()
for (name in names(targets)) for (full in c(FALSE, TRUE)) {
  weighted <- full || targets[name] == "I(hits / w)"
  offset <- if (full) " + offset(log(e))" else ""
  m <- fit(name, paste0("a + b + g", offset), weighted)
  smaller <- fit(name, paste0("a + b", offset), weighted)
  estimated <- name %in% c("quasi-poisson", "gamma", "tweedie")
  test <- if (name == "negative-binomial") anova(smaller, m) else
    anova(smaller, m, test = if (estimated) "F" else "Chisq")
  first <- function(values) unname(values[1:4])
  fits[[paste(name, if (full) "offset" else "plain")]] <- list(
    name = name, formula = paste0(targets[name], " ~ a + b + g", offset), weighted = weighted,
    table = unname(coef(summary(m))), deviance = deviance(m), null_deviance = m$null.deviance,
    aic = if (name %in% c("quasi-poisson", "tweedie")) NA else AIC(m),
    dispersion = if (is.null(m$theta)) summary(m)$dispersion else 1 / m$theta,
    HC0 = unname(sqrt(diag(sandwich::vcovHC(m, "HC0")))),
    HC3 = unname(sqrt(diag(sandwich::vcovHC(m, "HC3")))),
    cluster = unname(sqrt(diag(sandwich::vcovCL(m, d$id, type = "HC1")))),
    p_value = test[2, ncol(test)], score_errors = first(predict(m, se.fit = TRUE)$se.fit),
    fitted = first(fitted(m)), leverage = first(hatvalues(m)),
    cooks_distance = first(cooks.distance(m)), pearson = first(residuals(m, "pearson")),
    deviance_residuals = first(residuals(m))
  )
}

X <- as.matrix(d[c("a", "b", "c", "id")])
glmnet::glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-14, mxitnr = 500)
paths <- list()
for (name in setdiff(names(families), "quasi-poisson")) for (mix in c(1, 0.4)) {
  y <- eval(parse(text = targets[name]), d)
  y <- as.numeric(y)
  alphas <- c(0.2, 0.05, 0.01, 0.002) * if (name == "tweedie") 20 else 1
  m <- suppressWarnings(glmnet::glmnet(
    X, y, family = if (name == "poisson") name else families[[name]], weights = d$w,
    offset = log(d$e), lambda = alphas, alpha = mix, standardize = mix < 1, thresh = 1e-20
  ))
  paths[[paste(name, mix)]] <- list(
    name = name, target = unname(targets[name]), l1_ratio = mix, alphas = alphas,
    models = unname(t(as.matrix(coef(m))))
  )
}
m <- glm(won ~ a + b + offset(log(e)), binomial, d, control = tight)
m <- update(m, start = coef(m))
l <- lm(cost ~ a + b + offset(100 * e), d)
others <- list(
  logistic = list(table = unname(coef(summary(m))), null_deviance = m$null.deviance),
  linear = list(table = unname(coef(summary(l))), fitted = unname(fitted(l)[1:4]))
)
all <- list(fits = fits, paths = paths, others = others)
writeLines(jsonlite::toJSON(all, digits = I(11), auto_unbox = TRUE, na = "null"), "expected.json")
