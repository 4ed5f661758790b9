# Makes data.csv, which is simulated, and expected.json. Run it here: Rscript expected.R
library(fixest)
library(lmerTest)
set.seed(1)

d <- expand.grid(year = 2001:2012, firm = 1:50)
d <- d[runif(nrow(d)) < 0.8 | d$firm <= 3, ]
d <- rbind(d, data.frame(year = c(2003, 2005), firm = c(51, 52)))
n <- nrow(d)
own <- matrix(rnorm(52 * 3), 52)
d$industry <- d$firm %% 7
d$boss <- sample(35, n, TRUE)
d$kind <- sample(c("a", "b", "c"), n, TRUE)
shock <- rnorm(n)
effects <- own[d$firm, 1] + sin(d$year) / 2 + cos(d$industry) + cos(d$boss) / 2
d$x <- round(rnorm(n) + effects / 2, 3)
d$z1 <- round(rnorm(n), 3)
d$z2 <- round(rnorm(n) + own[d$firm, 2], 3)
d$z3 <- round(rnorm(n), 3)
d$d1 <- round(0.6 * d$z1 + 0.4 * d$z2 + 0.3 * d$x + shock + rnorm(n), 3)
d$d2 <- round(0.7 * d$z3 - 0.3 * d$z1 + shock / 2 + rnorm(n), 3)
d$w <- round(runif(n, 0.5, 2), 2)
slope <- 1 + 0.3 * own[d$firm, 3] + 0.2 * own[d$firm, 1]
d$y <- round(slope * d$x + 0.5 * d$d1 + 0.3 * (d$kind == "b") + effects + shock * (1 + abs(d$x)) / 2, 3)
d$count <- rpois(n, d$w * exp(0.4 * slope * d$x + effects / 2)) * (d$firm > 2)
d$trials <- sample(3:9, n, TRUE)
d$share <- rbinom(n, d$trials, plogis(0.5 * slope * d$x + effects / 2)) / d$trials
d$t <- seq_len(n)
write.csv(d, "data.csv", row.names = FALSE, quote = FALSE)

errors <- list(
  classical = "iid", HC1 = "hetero", firm = ~firm, boss = ~boss, industry = ~industry,
  "firm,year" = ~ firm + year, "firm,boss" = ~ firm + boss, "firm,year,boss" = ~ firm + year + boss,
  "HAC year" = DK(2) ~ year, "HAC firm,year" = NW(2) ~ firm + year, "HAC t" = NW(4) ~ t
)
panel <- function(formula, poisson = FALSE, weighted = FALSE) {
  tight <- list(as.formula(formula), d, fixef.tol = 1e-11, notes = FALSE)
  if (weighted) tight$weights <- ~w
  fit <- if (poisson) do.call(fepois, c(tight, glm.tol = 1e-12)) else do.call(feols, tight)
  by_kind <- lapply(errors, function(kind) {
    under <- suppressWarnings(summary(fit, vcov = kind))
    first <- if (isTRUE(fit$is_iv) || isTRUE(fit$iv)) unlist(lapply(fitstat(under, "ivwald1"), `[[`, "stat"))
    list(errors = I(as.vector(se(under))), p = I(as.vector(pvalue(under))), first = as.list(unname(first)))
  })
  list(
    formula = formula, poisson = poisson, weighted = weighted, n = nobs(fit), names = I(names(coef(fit))),
    estimates = I(unname(coef(fit))), within = if (!poisson) unname(r2(fit, "wr2")),
    r2 = if (!poisson) unname(r2(fit, c("r2", "ar2"))), by_kind = by_kind
  )
}
panels <- list(
  panel("y ~ x + d1"), panel("y ~ x + kind | firm"), panel("y ~ x + d1 | firm + year"),
  panel("y ~ x + d1 | firm + year + boss", weighted = TRUE), panel("y ~ x | boss + industry^year"),
  panel("y ~ x | d1 ~ z1"), panel("y ~ x | firm + year | d1 ~ z1 + z2"),
  panel("y ~ x | firm | d1 + d2 ~ z1 + z2 + z3", weighted = TRUE),
  panel("count ~ x + d1 + offset(log(w)) | firm + year", TRUE),
  panel("count ~ x | firm + year + boss", TRUE, TRUE)
)

mixed <- function(formula, family = "gaussian", weights = NULL, table = NULL) {
  rows <- if (is.null(table)) d else get(table)
  rows$.w <- if (is.null(weights)) 1 else rows[[weights]]
  model <- as.formula(formula)
  steps <- list(rhoend = 1e-11, maxfun = 1e5)
  fit <- if (family == "gaussian") {
    lmer(model, rows, weights = .w, control = lmerControl("bobyqa", optCtrl = steps, calc.derivs = TRUE))
  } else {
    control <- glmerControl("bobyqa", optCtrl = steps, tolPwrss = 1e-13, calc.derivs = TRUE)
    glmer(model, rows, family, weights = .w, control = control)
  }
  table_of <- coef(summary(fit))
  parts <- as.data.frame(VarCorr(fit))
  groups <- as.data.frame(ranef(fit))
  first <- head(groups[order(groups$grpvar, groups$term, as.character(groups$grp)), ], 5)
  list(
    formula = formula, family = family, weights = weights, table = table,
    estimates = I(unname(table_of[, 1])), errors = I(unname(table_of[, 2])),
    df = if (family == "gaussian") I(unname(table_of[, "df"])),
    term_df = if (family == "gaussian") I(anova(fit, type = 2)$DenDF),
    deviations = I(sort(parts$sdcor[is.na(parts$var2)])), correlations = I(parts$sdcor[!is.na(parts$var2)]),
    log_likelihood = as.numeric(logLik(fit)), fitted = unname(head(fitted(fit), 5)),
    leverage = if (family == "gaussian" && nrow(rows) < 1000) unname(head(hatvalues(fit), 5)),
    groups = first
  )
}
cbpp$share <- cbpp$incidence / cbpp$size
mixtures <- list(
  mixed("y ~ x + kind + (1 | firm)"), mixed("y ~ x + d1 + (1 + x | firm) + (1 | year)", weights = "w"),
  mixed("y ~ x + (1 | industry / firm) + (1 | boss)"), mixed("y ~ x + (1 + x || firm)"),
  mixed("count ~ x + offset(log(w)) + (1 | firm) + (1 | year)", "poisson"),
  mixed("share ~ x + kind + (1 + x | firm)", "binomial", "trials"),
  mixed("Reaction ~ Days + (Days | Subject)", table = "sleepstudy"),
  mixed("diameter ~ 1 + (1 | plate) + (1 | sample)", table = "Penicillin"),
  mixed("share ~ factor(period) + (1 | herd)", "binomial", "size", "cbpp"),
  mixed("y ~ service + (1 | s) + (1 | d) + (1 | dept)", table = "InstEval")
)
versions <- sapply(c("fixest", "lme4", "lmerTest"), function(p) as.character(packageVersion(p)), simplify = FALSE)
found <- list(versions = versions, panels = panels, mixed = mixtures)
jsonlite::write_json(found, "expected.json", auto_unbox = TRUE, digits = I(11), null = "null", na = "null")
